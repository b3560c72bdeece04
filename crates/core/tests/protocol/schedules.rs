//! Random scripts. The harness checks safety at every step, and a failure shrinks to a script.

use crate::{cluster::Cluster, property};
use libtest_mimic::Trial;
use proptest::{collection::vec, prelude::*, sample::select};

pub(crate) fn trials() -> Vec<Trial> {
    vec![property("schedules::logs_match_by_content_and_converge_through_crashes", script, converges)]
}

fn script() -> impl Strategy<Value = (String, Vec<String>)> {
    let members = select(&["a spare=b,c,d,e", "a b c spare=d,e", "a b c ?d ?e", "a b c d ?e", "a b c d e"]);
    let limits = select(&["", "append=1", "append=1 window=1 tail=0", "append=250 window=400 tail=300"]);
    let start = (members, limits).prop_map(|(members, limits)| format!("cluster {members} {limits}; elect a"));
    (start, vec(command(), 0..200))
}

fn command() -> impl Strategy<Value = String> {
    const TEMPLATES: &[(usize, &str)] = &[
        (8, "deliver"),
        (6, "deliver X > Y; deliver Y > X"),
        (4, "settle"),
        (2, "drop X > Y"),
        (2, "delay X > Y"),
        (1, "copy"),
        (1, "release"),
        (6, "propose leader N"),
        (4, "propose X N N"),
        (2, "read X"),
        (1, "read leader"),
        (1, "transfer leader X"),
        (1, "change leader +X"),
        (1, "change leader ~X"),
        (1, "change leader +X -Y"),
        (3, "heartbeat"),
        (4, "lapse; timeout X; deliver; deliver; deliver; deliver"),
        (1, "timeout X"),
        (2, "run 700ms"),
        (1, "close X > Y"),
        (2, "isolate X"),
        (1, "cut X > Y"),
        (3, "heal"),
        (2, "hold-disk X"),
        (2, "sync X"),
        (2, "release-disk"),
        (1, "hold-apply X"),
        (1, "release-apply"),
        (2, "compact X"),
        (1, "crash X"),
        (4, "restart X"),
    ];
    let weighted: Vec<_> = TEMPLATES.iter().flat_map(|&(weight, text)| std::iter::repeat_n(text, weight)).collect();
    let node = || select(&["a", "b", "c", "d", "e"]);
    (select(weighted), node(), node(), any::<u32>())
        .prop_map(|(text, x, y, value)| text.replace('X', x).replace('Y', y).replace('N', &value.to_string()))
}

fn converges((start, commands): (String, Vec<String>)) {
    let mut cluster = Cluster::default();
    cluster.execute(&start);
    commands.iter().for_each(|command| cluster.execute(command));

    for id in cluster.ids() {
        if cluster.nodes[&id].core.is_none() {
            cluster.restart(id);
        }
    }
    cluster.execute("heal; release-disk; release-apply; run 5000ms; propose leader last; run 200ms; never went-back");
    let leader = cluster.core(cluster.leader().expect("a healed cluster has a leader"));
    assert!(!leader.membership().is_joint(), "a change was left unfinished");
    assert!(leader.followers().iter().all(|follower| follower.window_bytes() == 0), "a window leaked");
    for id in leader.membership().ids() {
        assert_eq!(cluster.nodes[&id].applied.last, leader.last(), "node {id} did not catch up");
    }
}
