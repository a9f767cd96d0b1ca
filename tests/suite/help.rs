//! What the programs say of themselves.

use plimsoll_tests::{Ran, User, program};

const PROGRAMS: [&str; 3] = ["plimsoll", "plimsoll-validator", "plimsoll-ledger"];

fn said(name: &str, arguments: &[&str]) -> String {
    let ran = Ran::of(User::default().program(&program(name)).args(arguments));
    assert_eq!(ran.code, 0, "{name} {arguments:?}\n{}", ran.stderr);
    ran.stdout
}

#[test]
fn every_command_has_an_example_and_is_completed() {
    let mut seen = 0;
    for name in PROGRAMS {
        assert_eq!(said(name, &["--version"]), format!("{name} {}\n", env!("CARGO_PKG_VERSION")));
        let scripts = ["bash", "zsh", "fish"].map(|shell| said(name, &["completions", shell]));
        let mut commands = vec![Vec::<String>::new()];
        while let Some(words) = commands.pop() {
            let help =
                said(name, &words.iter().map(String::as_str).chain(["--help"]).collect::<Vec<_>>());
            let example =
                help.split_once("\nExample").unwrap_or_else(|| panic!("{name} {words:?}")).1;
            assert!(
                words.iter().all(|word| example.contains(word) && scripts[0].contains(word)),
                "{name} {words:?}"
            );
            let listed = help
                .split("\n\n")
                .filter(|it| it.starts_with("Commands:") || it.starts_with("Events:"));
            let inner = listed
                .flat_map(str::lines)
                .filter_map(|line| line.strip_prefix("  ")?.split(' ').next());
            commands.extend(
                inner
                    .filter(|it| !["", "help"].contains(it))
                    .map(|it| [&words[..], &[it.into()]].concat()),
            );
            seen += 1;
        }
        assert!(scripts.iter().all(|it| it.contains(name) && it.contains("listen")));
    }
    assert!(seen > 45, "{seen}");
}
