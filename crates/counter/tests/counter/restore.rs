use crate::support::{PATIENCE, PROGRAM, THREE, client, cluster};
use regnal::rescue::{fetch_backup, restore};
use regnal::{ClientOptions, Config};
use regnal_counter::Processes;
use std::fs::File;

#[tokio::test]
async fn a_restored_node_names_the_peers_that_hold_another_backup_or_none() {
    let (old, mut new) = (cluster(&["a"]).await, Processes::new(PROGRAM, &THREE).unwrap());
    let (options, mut seeds) = (ClientOptions { timeout: PATIENCE, ..ClientOptions::default() }, Vec::new());
    for name in ["a", "b"] {
        client(&old.peers(), PATIENCE).write(1).await.unwrap().unwrap();
        let (endpoints, file) = (old.peers().parse().unwrap(), old.data(&format!("{name}.backup")));
        fetch_backup(&endpoints, &options).await.unwrap().save(&file, |_| {}).await.unwrap();
        let config = Config::new(name, new.data(name), &new.peers()).unwrap();
        seeds.push(restore(File::open(file).unwrap(), config).unwrap().seed);
    }
    THREE.iter().for_each(|name| new.start(name).unwrap());
    let complaint = format!("this node holds {}, but b holds {}, and c holds no backup", seeds[0], seeds[1]);
    new.logged("a", &complaint).await.unwrap();
    new.logged("c", "this node holds no backup, but a holds backup").await.unwrap();
    assert_eq!(new.status("a").await.unwrap().cluster, None);
}
