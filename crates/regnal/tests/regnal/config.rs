use clap::{CommandFactory, Parser};
use regnal::{ByteSize, Config, ConfigError};
use std::{fs, time::Duration};

/// A program of the user's.
#[derive(Debug, Parser, serde::Deserialize)]
struct Program {
    #[arg(long)]
    #[serde(default)]
    greeting: Option<String>,
    #[command(flatten)]
    raft: Config,
}

fn from_flags(flags: &[&str]) -> Config {
    Program::try_parse_from(["program"].iter().chain(flags)).unwrap().raft
}

fn from_text(text: &str) -> Result<Config, ConfigError> {
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, text).unwrap();
    Config::from_file(&file)
}

#[test]
fn it_embeds_in_a_users_flags_and_settings() {
    let flags = Program::try_parse_from(["program", "--greeting", "hi", "--name", "a", "--insecure"]).unwrap();
    let file: Program = toml::from_str("greeting = 'hi'\n[raft]\nname = 'a'\ninsecure = true").unwrap();
    assert_eq!((flags.greeting, &flags.raft), (file.greeting, &file.raft));
    assert_eq!((flags.raft.name.as_deref(), flags.raft.insecure), (Some("a"), Some(true)));
    assert_eq!(Program::command().get_about().unwrap().to_string(), "A program of the user's");
}

#[test]
fn flags_win_over_the_file_and_its_data_folder_is_beside_it() {
    let folder = tempfile::tempdir().unwrap();
    let file = folder.path().join("node.toml");
    fs::write(&file, "name = 'a'\ndata = 'data'\ninsecure = true").unwrap();
    let config = from_flags(&["--config", file.to_str().unwrap(), "--name", "b", "--insecure=no"]).load().unwrap();
    assert_eq!((config.name.as_deref(), config.insecure), (Some("b"), Some(false)));
    assert_eq!(config.data, Some(folder.path().join("data")));
}

#[test]
fn values_are_read_as_people_type_them() {
    for typed in ["300ms", " 300 MS\r", "0.3s"] {
        assert_eq!(from_flags(&["--heartbeat", typed]).heartbeat, Some(Duration::from_millis(300)), "{typed}");
    }
    assert_eq!(from_flags(&["--key-lifetime", "5M"]).key_lifetime, Some(Duration::from_secs(300)));
    for typed in ["'64MiB'", "'64 mib'", "67_108_864", "'0.0625GiB'"] {
        assert_eq!(from_text(&format!("window_bytes = {typed}")).unwrap().window_bytes, Some(ByteSize::mib(64)));
    }
    for typed in
        ["\u{feff}peers = 'B = [::1]:2, a=h:1,'\r\n", "peers = ['a=h:1', 'b=[::1]:2']", "[peers]\na='h:1'\nb='[::1]:2'"]
    {
        assert_eq!(from_text(typed).unwrap().peers.unwrap().to_string(), "a=h:1,b=[::1]:2", "{typed}");
    }
}

#[test]
fn a_bad_key_or_value_is_refused_by_name() {
    let cases = [
        ("hartbeat = '1s'", "unknown field `hartbeat`"),
        ("file = 'other.toml'", "unknown field `file`"),
        ("heartbeat = 50", "unit"),
        ("call_timeout = '1000years'", "100 years"),
        ("window_bytes = '8 bushels'", "not a size"),
        ("window_bytes = -1", "not a size"),
        ("cluster_id = 0x1f", "expected a string"),
        ("name = ['a']", "expected a string"),
        ("data = ' '", "empty"),
        ("data = '~/data'", "whole path"),
        ("insecure = 'perhaps'", "neither true nor false"),
        ("peers = 'a=h:1,a=h:2'", "names a twice"),
    ];
    for (line, why) in cases {
        let error = from_text(line).unwrap_err().0;
        assert!(error.contains(line) && error.contains(why), "{error}");
    }
    assert!(from_text(&" ".repeat(2 << 20)).unwrap_err().0.contains("at most 1 MiB"));
}

#[test]
fn contradictory_values_are_refused_by_name() {
    let cases = [
        ("heartbeat = '1s'", "election_timeout must be at least twice the heartbeat"),
        ("stall_timeout = '1ms'", "stall_timeout must be at least the election_timeout"),
        ("max_command_bytes = 16777217", "max_command_bytes must be from 256 KiB to 16 MiB"),
        ("max_command_bytes = 262143", "max_command_bytes must be from 256 KiB to 16 MiB"),
        ("max_pending_bytes = '1kB'", "max_pending_bytes must be at least max_command_bytes"),
    ];
    for (text, why) in cases {
        assert_eq!(from_text(text).unwrap().tuning().unwrap_err().0, why);
    }
    from_text("election_timeout = '1m'\nmax_command_bytes = '16MiB'").unwrap().tuning().unwrap();
}

#[test]
fn it_survives_serde_exactly() {
    let text = "peers='a=h:1'\ndata='/d'\ncluster_id='1f'\ninsecure=false\nheartbeat='1.5ms'\nwindow_bytes=1234567";
    let config = from_text(text).unwrap();
    assert_eq!(serde_json::from_value::<Config>(serde_json::to_value(&config).unwrap()).unwrap(), config);
}

#[test]
fn each_setting_has_its_variable_its_true_default_an_effect_and_a_row_in_the_manual() {
    let manual = include_str!("../../../../docs/configuration.md");
    for argument in Program::command().get_arguments().filter(|argument| argument.get_help_heading().is_some()) {
        let flag = argument.get_long().unwrap();
        let key = flag.replace('-', "_");
        assert_eq!(argument.get_env().unwrap().to_str().unwrap(), format!("REGNAL_{}", key.to_uppercase()));
        if !matches!(argument.get_help_heading(), Some("Node" | "TLS")) {
            let help = argument.get_help().unwrap().to_string();
            let default = help.split_once("(default: ").unwrap().1.trim_end_matches(')');
            let effect = |config: Config| (config.tuning(), config.port_limits());
            let with = |value: &str| effect(from_flags(&[&format!("--{flag}"), value]));
            assert_eq!(with(default), effect(Config::default()), "{flag}");
            assert_ne!(with(&format!("1{default}")), effect(Config::default()), "{flag}");
            assert!(manual.contains(&format!("| `{key}` | `{default}` |")), "{key}");
        }
    }
}
