//! Partitions, in memory, on gRPC with RocksDB and on Unix sockets, among one, three and five nodes.

mod cuts;
mod history;
mod unix;
#[path = "../../crates/regnal/examples/unix_sockets/transport/mod.rs"]
mod unix_transport;

/// Makes a test of each scenario, on each kind of cluster and for each size.
macro_rules! scenarios {
    ($($module:ident::$scenario:ident: $($name:ident = $size:literal),+;)+) => {$(
        mod $scenario {$(
            mod $name {
                #[tokio::test]
                async fn memory() {
                    crate::$module::$scenario(regnal_tests::in_memory(), $size).await;
                }

                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn grpc() {
                    crate::$module::$scenario(regnal_tests::on_grpc(), $size).await;
                }

                #[tokio::test]
                async fn unix() {
                    crate::$module::$scenario(regnal_tests::in_memory().network(crate::unix::sockets()), $size).await;
                }
            }
        )+}
    )+};
}

scenarios! {
    cuts::a_lone_node_needs_no_link: one = 1;
    cuts::a_cut_off_leader_acknowledges_nothing_serves_no_stale_read_and_adopts_the_new_term: three = 3, five = 5;
    cuts::a_leader_in_a_minority_steps_down: three = 3, five = 5;
    cuts::a_cut_off_follower_disturbs_nobody: three = 3, five = 5;
    cuts::one_way_cuts_still_commit: three = 3, five = 5;
    cuts::a_chain_still_commits: three = 3, five = 5;
    cuts::a_leader_whose_bulk_lanes_are_cut_makes_way: three = 3, five = 5;
    cuts::a_follower_whose_bulk_lane_is_cut_serves_no_stale_read: three = 3, five = 5;
    history::a_history_under_shifting_partitions_is_linearizable: one = 1, three = 3, five = 5;
}
