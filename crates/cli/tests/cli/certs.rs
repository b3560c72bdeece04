//! `certs`, and the other commands over TLS.

use crate::support::{Idle, PATIENCE, Ran, ran, run};
use regnal::{Config, StartError, store::MemoryStore};
use std::{fs, net::TcpListener, os::unix::fs::PermissionsExt, path::Path};

async fn certs(folder: &Path, line: &str) -> Ran {
    let mut command = tokio::process::Command::new(env!("CARGO_BIN_EXE_regnal"));
    command.current_dir(folder).arg("certs").args(line.split(' '));
    ran(command).await
}

fn contents(folder: &Path) -> Vec<(String, Vec<u8>)> {
    let entries = fs::read_dir(folder).unwrap().map(Result::unwrap);
    let mut files: Vec<_> =
        entries.map(|it| (it.file_name().into_string().unwrap(), fs::read(it.path()).unwrap())).collect();
    files.sort();
    files
}

#[tokio::test]
async fn keys_are_private_and_no_file_is_overwritten() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, set) = (folder.path(), folder.path().join("set"));
    certs(folder, "set --peers A=a.example:1,b=[::1]:2,").await.printed("set/a.crt");
    let before = contents(&set);
    let keys: Vec<_> = before.iter().filter_map(|(name, _)| name.strip_suffix(".key")).collect();
    assert_eq!((keys.len() * 2, &keys[..]), (before.len(), &["a", "admin", "b", "ca", "client"][..]));
    for name in keys {
        assert_eq!(set.join(format!("{name}.key")).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    }
    certs(folder, "set --peers a0=new:1,b=b:1").await.failed(1, "b.key exists, and nothing was written");
    certs(folder, "set --client ca").await.failed(2, "two certificates would be called ca.crt");
    certs(folder, "set --peers d=d:1 --host d:1").await.failed(2, "is not a host name");
    certs(folder, "set").await.failed(2, "say what to sign");
    certs(folder, "other --ca nowhere --client x").await.failed(1, "nowhere/ca.key");
    assert!(contents(&set) == before && !folder.join("other").exists());
}

#[tokio::test]
async fn a_starter_set_runs_a_node_that_only_an_admin_may_change() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (folder, peers) = (folder.path(), format!("a={}", listener.local_addr().unwrap()));
    certs(folder, &format!("set --peers {peers},b=b:1")).await.printed("set/ca.crt");
    certs(folder, "renewed --ca set --admin ann").await.printed("renewed/ann.crt");
    let config = |holder: &str, more: &str| {
        let text = format!("tls_ca = 'set/ca.crt'\ntls_cert = '{holder}.crt'\ntls_key = '{holder}.key'\n{more}");
        fs::write(folder.join("node.toml"), text).unwrap();
        Config::from_file(folder.join("node.toml")).unwrap().or(Config::new("a", "", &peers).unwrap())
    };
    let start = |config| regnal::builder(config).store(MemoryStore::default());
    for (holder, more, why) in [
        ("set/b", "", r#"is that of the node "b", not of the node "a""#),
        ("set/a", "insecure = true", "`insecure` contradicts"),
        ("set/a", "peers = 'a=192.0.2.1:1'\nlisten = '127.0.0.1:0'", "192.0.2.1"),
        ("set/none", "", "none.crt: No such file"),
    ] {
        let error = start(config(holder, more)).start(Idle).await.unwrap_err();
        assert!(matches!(&error, StartError::Config(it) if it.0.contains(why)), "{error}");
    }
    let node = start(config("set/a", "")).listener(listener).start(Idle).await.unwrap();
    node.with_timeout(PATIENCE).write(()).await.unwrap();

    let at = folder.display();
    let with = |line: &str, holder: &str| {
        format!("{line} --tls-ca {at}/set/ca.crt --tls-cert {at}/{holder}.crt --tls-key {at}/{holder}.key")
    };
    run(&with("status", "set/client"), &peers).await.printed("leader");
    run(&with("member list", "set/client"), &peers).await.printed("voter");
    run(&with("transfer a", "set/client"), &peers).await.failed(1, "needs one with OU=regnal-admin");
    run(&with("transfer a", "renewed/ann"), &peers).await.printed("a leads");
    let backup = format!("backup {at}/backup");
    run(&with(&backup, "set/client"), &peers).await.failed(1, "needs one with OU=regnal-admin");
    run(&with(&backup, "set/admin"), &peers).await.printed("saved");
    let address = format!("member address {peers}");
    run(&with(&address, "set/client"), &peers).await.failed(1, "needs one with OU=regnal-admin");
    run(&with(&address, "set/admin"), &peers).await.printed("a is at");
    assert_eq!(run(&with("snapshot", "set/client"), &peers).await.status, Some(1));
    run(&with("snapshot", "set/admin"), &peers).await.printed("");
    run("status", &peers).await.failed(1, "no endpoint answered");
    run(&format!("status --tls-ca {at}/set/ca.crt"), &peers).await.failed(2, "needs `tls_cert` too");
    run(&with("status", "set/none"), &peers).await.failed(2, "none.crt: No such file");
}
