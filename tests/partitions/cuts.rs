//! One cut at a time.

use regnal_node::testing::{ClusterBuilder, Disk};
use regnal_node::transport::{Lanes, Rule};
use regnal_node::{ReadError, WriteError};
use regnal_replica::{Cause, Role};
use regnal_tests::Command::Append;
use regnal_tests::{BRIEFLY, Ledger, append, assert_holds, brisk, cut_off_an_unwitting_leader, items_on, steady};

type Builder<D> = ClusterBuilder<Ledger, D>;

pub(crate) async fn a_lone_node_needs_no_link<D: Disk>(builder: Builder<D>, size: usize) {
    let mut cluster = builder.start(size).await;
    cluster.isolate("a");
    append(&cluster["a"], [1]).await;
    cluster.restart("a").await;
    assert_eq!(cluster["a"].read(()).await.unwrap().items, [1]);
    assert_eq!(cluster["a"].write(Append(2)).await, Ok(3));
    cluster.finish().await;
}

pub(crate) async fn a_cut_off_leader_acknowledges_nothing_serves_no_stale_read_and_adopts_the_new_term<D: Disk>(
    builder: Builder<D>,
    size: usize,
) {
    let mut cluster = builder.start(size).await;
    append(&cluster["b"], [1]).await;
    let old = cut_off_an_unwitting_leader(&mut cluster).await;
    let (node, before) = (cluster[old].clone(), cluster[old].status().await);
    let patient_write = tokio::spawn(async move { node.write(Append(100)).await });
    cluster.wait_for(old, "append the write", |status| status.last > before.last).await;

    append(&cluster["b"], [2]).await;
    let hasty = cluster[old].with_timeout(BRIEFLY);
    assert_eq!(hasty.read(()).await, Err(ReadError(Cause::TimedOut)));
    assert_eq!(hasty.write(Append(200)).await, Err(WriteError::Unknown(Cause::TimedOut)));
    assert_eq!((hasty.status().await.role, items_on(&cluster[old]).await), (Role::Leader, vec![1]));
    assert!(!patient_write.is_finished());

    let new_term = cluster["b"].status().await.term;
    assert!(new_term > before.term);
    cluster.heal();
    cluster.wait_for(old, "adopt the new term", |status| status.term >= new_term).await;
    assert_eq!(patient_write.await.unwrap(), Ok(103));
    assert_holds(&cluster, [1, 2, 100]).await;
    cluster.finish().await;
}

pub(crate) async fn a_leader_in_a_minority_steps_down<D: Disk>(builder: Builder<D>, size: usize) {
    let cluster = builder.start(size).await;
    let old = cluster.leader().await;
    let names = [vec![old], cluster.others(old)].concat();
    let (minority, majority) = names.split_at(size / 2);
    cluster.partition(minority, majority);
    append(&cluster[majority[0]], [1]).await;
    for &name in minority {
        cluster.wait_for(name, "step down", |status| status.leader.as_deref() != Some(name)).await;
    }
    for &name in minority {
        cluster.wait_for(name, "know no leader", |status| status.leader.is_none()).await;
        let hasty = cluster[name].with_timeout(BRIEFLY);
        let (write, read) = tokio::join!(hasty.write(Append(100)), hasty.read(()));
        assert_eq!((write, read), (Err(WriteError::NotApplied(Cause::NoLeader)), Err(ReadError(Cause::NoLeader))));
    }
    cluster.heal();
    append(&cluster[old], [2]).await;
    assert_holds(&cluster, [1, 2]).await;
    cluster.finish().await;
}

/// Only the follower has short timeouts, so nothing else could move the term.
pub(crate) async fn a_cut_off_follower_disturbs_nobody<D: Disk>(builder: Builder<D>, size: usize) {
    let mut cluster = builder.tune(steady).start(size).await;
    let term = cluster["a"].status().await.term;
    brisk(&mut cluster.config_mut("c").tuning);
    cluster.restart("c").await;
    // Cut off altogether, then deaf, so that its campaigns arrive, and then cut from the leader alone.
    let cuts = [Rule::isolate("c"), vec![Rule::cut().to("c")], Rule::partition(&["a"], &["c"])];
    for (cut, item) in cuts.into_iter().zip(1..) {
        cluster.converge().await;
        cluster.faults().set(cut);
        // Its log is as good as any while it campaigns.
        cluster.wait_for("c", "campaign", |status| status.role == Role::Candidate).await;
        assert!(cluster["c"].with_timeout(BRIEFLY * 2).read(()).await.is_err());
        append(&cluster["b"], [item]).await;
        cluster.heal();
    }
    assert_holds(&cluster, 1..=3).await;
    for name in cluster.names() {
        assert_eq!(cluster[name].status().await.term, term, "on {name}");
    }
    cluster.finish().await;
}

pub(crate) async fn one_way_cuts_still_commit<D: Disk>(builder: Builder<D>, size: usize) {
    let cluster = builder.start(size).await;
    let cuts: [fn(&str, &str) -> Rule; 4] = [
        |leader, _| Rule::cut().to(leader),
        |leader, _| Rule::cut().from(leader),
        |leader, follower| Rule::cut().from(leader).to(follower),
        |leader, follower| Rule::cut().from(follower).to(leader),
    ];
    for (cut, item) in cuts.into_iter().zip(1..) {
        let leader = cluster.leader().await;
        let followers = cluster.others(leader);
        cluster.faults().add(cut(leader, followers[0]));
        append(&cluster[followers[1]], [item]).await;
        assert_eq!(cluster[followers[1]].read(()).await.unwrap().items.last(), Some(&item));
        cluster.heal();
        assert_holds(&cluster, 1..=item).await;
    }
    cluster.finish().await;
}

/// Each node reaches only its neighbours, and the leader is at one end.
pub(crate) async fn a_chain_still_commits<D: Disk>(builder: Builder<D>, size: usize) {
    let cluster = builder.start(size).await;
    let leader = cluster.leader().await;
    let chain = [vec![leader], cluster.others(leader)].concat();
    let beyond_neighbours = |place| Rule::partition(&[chain[place]], &chain[place + 2..]);
    cluster.faults().set((0..size - 2).flat_map(beyond_neighbours).collect());
    append(&cluster[chain[size / 2]], 1..=3).await;
    let far_end = chain[size - 1];
    cluster.wait_for(far_end, "miss the old leader", |status| status.leader.as_deref() != Some(leader)).await;
    append(&cluster[chain[size / 2]], 4..=6).await;
    cluster.heal();
    assert_holds(&cluster, 1..=6).await;
    cluster.finish().await;
}

pub(crate) async fn a_leader_whose_bulk_lanes_are_cut_makes_way<D: Disk>(builder: Builder<D>, size: usize) {
    let cluster = builder.start(size).await;
    let old = cluster.leader().await;
    cluster.faults().add(Rule::cut().from(old).on(Lanes::Bulk));
    append(&cluster[cluster.others(old)[0]], [1]).await;
    assert_ne!(cluster.leader().await, old);
    cluster.heal();
    assert_holds(&cluster, [1]).await;
    cluster.finish().await;
}

pub(crate) async fn a_follower_whose_bulk_lane_is_cut_serves_no_stale_read<D: Disk>(builder: Builder<D>, size: usize) {
    let cluster = builder.tune(steady).start(size).await;
    cluster.faults().add(Rule::cut().to("c").on(Lanes::Bulk));
    append(&cluster["b"], [1]).await;
    assert!(cluster["c"].with_timeout(BRIEFLY).read(()).await.is_err());
    assert_eq!(cluster["c"].status().await.leader.as_deref(), Some("a"));
    cluster.heal();
    assert_eq!(cluster["c"].read(()).await.unwrap().items, [1]);
    cluster.finish().await;
}
