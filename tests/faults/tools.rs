//! The operator's commands, killed or failing at each of their syncs and renames, and then run again.

use std::fs;

use plimsoll_tests::{Promises, Ran, Registry};

use crate::{
    copy,
    restores::{checkpoint, lose_the_disk},
    write,
};

/// Each way in which `line` can be cut short. `then` gets the registry after each, and must reset it.
async fn each_fault(registry: &mut Registry, line: &str, mut then: impl AsyncFnMut(&mut Registry)) {
    let mut faults = 0;
    for call in ["fsync", "fdatasync", "rename", "renameat", "renameat2"] {
        for (fault, sign) in [("error=EIO", "(INJECTED)"), ("signal=KILL", "killed by SIGKILL")] {
            for nth in 1.. {
                let strace =
                    format!("strace -f -o trace --trace={call} --inject={call}:{fault}:when={nth}");
                let [strace, line] = [&*strace, line].map(|it| it.split(' ').collect::<Vec<_>>());
                Ran::of(&mut registry.ledger_command_under(&strace, &line));
                let was_hit = fs::read_to_string(registry.path("trace")).unwrap().contains(sign);
                then(registry).await;
                if !was_hit {
                    break;
                }
                faults += 1;
            }
        }
    }
    assert!(faults >= 6, "only {faults} faults");
    println!("{faults} faults in {line}");
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn a_backup_is_whole_at_every_moment() {
    let mut registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 5).await;
    fs::write(registry.path("earlier"), checkpoint(&registry).await).unwrap();
    registry.done("backup --to first");
    write(&registry, promises, 5).await;
    fs::write(registry.path("newest"), checkpoint(&registry).await).unwrap();
    copy(&registry, "first", "backup");
    each_fault(&mut registry, "backup --to backup", async |registry| {
        registry.done("fsck --data backup --checkpoint earlier");
        registry.done("backup --to backup");
        registry.done("fsck --data backup --checkpoint newest");
        copy(registry, "first", "backup");
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn a_restore_never_leaves_a_log_that_is_behind_and_writable() {
    let mut registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 2).await;
    registry.done("backup --to backup");
    write(&registry, promises, 2).await;
    lose_the_disk(&mut registry).await;
    let line = "restore --from backup --mirror mirror --checkpoint newest";
    each_fault(&mut registry, line, async |registry| {
        let checked = registry.run("fsck --checkpoint newest");
        if registry.path("data/log.json").exists() {
            assert!(checked.code == 0 || registry.run("fsck").stderr.contains("the log is halted"));
            registry.done("restore --mirror mirror --checkpoint newest");
            registry.done("fsck --checkpoint newest");
        }
        fs::remove_dir_all(registry.path("data")).ok();
    })
    .await;
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "needs strace, and the right to trace"]
async fn a_change_of_keys_never_leaves_a_log_without_its_key() {
    let mut registry = Registry::start(1);
    let promises = write(&registry, Promises::default(), 2).await;
    registry.ledger.terminate();
    copy(&registry, "data", "data-before");
    copy(&registry, "secrets", "secrets-before");
    each_fault(&mut registry, "rotate-key", async |registry| {
        registry.restart_ledger().unwrap();
        registry.ledger.terminate();
        let again = registry.run("rotate-key");
        assert!(
            again.code == 0 || again.stderr.contains("the last change is not finished"),
            "{again:?}"
        );
        registry.restart_validators();
        registry.restart_ledger().unwrap();
        registry.await_serving().await;
        let new =
            fs::read_to_string(registry.path("secrets/log.vkey")).unwrap().trim().parse().unwrap();
        promises.judge_under(registry, &[registry.log_key.clone(), new]).unwrap();
        registry.ledger.kill();
        registry.restart_validators();
        copy(registry, "data-before", "data");
        copy(registry, "secrets-before", "secrets");
    })
    .await;
}
