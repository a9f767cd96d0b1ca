//! The `completions` command of each program.

use clap::{Args, Command};
use clap_complete::Shell;

/// Print the completions for a shell
#[derive(Debug, Args)]
#[command(
    after_help = "Example, for this program's NAME:\n  NAME completions bash > ~/.local/share/bash-completion/completions/NAME"
)]
pub struct Completions {
    /// The shell
    shell: Shell,
}

impl Completions {
    /// The script for `program`.
    pub fn script(&self, mut program: Command) -> String {
        let (name, mut script) = (program.get_name().to_owned(), Vec::new());
        clap_complete::generate(self.shell, &mut program, name, &mut script);
        String::from_utf8_lossy(&script).into_owned()
    }
}
