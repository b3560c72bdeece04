use regnal::store::MemoryStore;
use regnal::transport::{Inbox, MemoryNetwork, Packet, Transport};
use regnal::{Client, Config, Context, Postcard, StartError, StateMachine, Whole};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::{net::TcpListener, path::Path, pin::Pin, sync::Arc};

/// Counts its commands. `OTHER` makes it another machine.
#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Tally<const OTHER: bool = false>(u64);

impl<const OTHER: bool> StateMachine for Tally<OTHER> {
    const NAME: &str = if OTHER { "other" } else { "tally" };
    type Command = ();
    type Reply = u64;
    type Query = ();
    type Answer = u64;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, (): ()) -> u64 {
        self.0 += 1;
        self.0
    }

    fn query(&self, (): ()) -> u64 {
        self.0
    }
}

const TALLY: Tally = Tally(0);

/// A lone node, which listens on any free port.
fn lone(name: &str, data: &Path) -> Config {
    let mut config = Config::new(name, data, &format!("{name}=127.0.0.1:1")).unwrap();
    config.listen = Some("127.0.0.1:0".into());
    config
}

async fn refusal(config: Config) -> StartError {
    regnal::builder(config).start(TALLY).await.unwrap_err()
}

#[tokio::test]
async fn a_node_serves_clients_on_a_given_listener_and_resumes_from_its_folder() {
    let (folder, listener) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let client = Client::<Tally>::new(&listener.local_addr().unwrap().to_string()).unwrap();
    let node = regnal::builder(lone("a", folder.path())).listener(listener).start(TALLY).await.unwrap();
    assert_eq!(client.write(()).await, Ok(1));
    node.shutdown().await.unwrap();
    let node = regnal::builder(lone("a", folder.path())).start(TALLY).await.unwrap();
    assert_eq!(node.write(()).await, Ok(2));
}

#[tokio::test]
async fn bad_settings_or_a_port_in_use_leave_no_folder() {
    let (folder, taken) = (tempfile::tempdir().unwrap(), TcpListener::bind("127.0.0.1:0").unwrap());
    let (data, in_use) = (folder.path().join("a"), format!("a={}", taken.local_addr().unwrap()));
    let cases = [
        (&*in_use, None, "in use"),
        ("b=127.0.0.1:1", None, "name, a, is not in the peer list"),
        ("a=127.0.0.1:1,b=localhost", None, "peers: the address of b is of no use: `localhost` is not an address"),
        ("a=127.0.0.1:0", None, "port 0"),
        ("a=0.0.0.0:1", None, "set `listen`"),
        ("a=127.0.0.1:1", Some("7001"), "listen: `7001` is not an address"),
        ("a=127.0.0.1:1", Some("0.0.0.0:0"), "needs the `insecure` option"),
    ];
    for (peers, listen, why) in cases {
        let mut config = Config::new("a", &data, peers).unwrap();
        config.listen = listen.map(String::from);
        let error = refusal(config).await.to_string();
        assert!(error.contains(why) && !data.exists(), "{error}");
    }
}

#[tokio::test]
async fn a_folder_that_is_locked_or_someone_elses_is_refused_and_unharmed() {
    let folder = tempfile::tempdir().unwrap();
    let data = folder.path();
    let node = regnal::builder(lone("a", data)).start(TALLY).await.unwrap();
    node.write(()).await.unwrap();
    assert!(refusal(lone("a", data)).await.to_string().ends_with("is in use by another node"));
    node.shutdown().await.unwrap();

    let expected = format!("cannot start from {}: the data belongs to node a, not to b", data.display());
    assert_eq!(refusal(lone("b", data)).await.to_string(), expected);
    let error = regnal::builder(lone("a", data)).start(Tally::<true>(0)).await.unwrap_err().to_string();
    assert!(error.ends_with(r#"the state machine "tally", not to "other""#), "{error}");
    let mut elsewhere = lone("a", data);
    elsewhere.cluster_id = Some("1f".parse().unwrap());
    assert!(refusal(elsewhere).await.to_string().ends_with("not to 000000000000001f"));

    assert_eq!(regnal::builder(lone("a", data)).start(TALLY).await.unwrap().read(()).await, Ok(1));
}

struct Counting(Box<dyn Transport>, Arc<AtomicUsize>);

impl Transport for Counting {
    fn start(&mut self, inbox: Arc<dyn Inbox>) {
        self.0.start(inbox);
    }

    fn send(&mut self, address: &Arc<str>, packet: Packet) {
        self.1.fetch_add(1, Relaxed);
        self.0.send(address, packet);
    }

    fn close(self: Box<Self>) -> Pin<Box<dyn Future<Output = ()> + Send>> {
        self.0.close()
    }
}

#[tokio::test]
async fn a_store_a_transport_and_a_wrapper_of_ones_own_are_used() {
    let (network, sent, mut nodes) = (MemoryNetwork::default(), Arc::new(AtomicUsize::new(0)), Vec::new());
    for name in ["a", "b"] {
        let (mut config, sent) = (Config::default(), sent.clone());
        (config.name, config.peers) = (Some(name.into()), Some("a=a,b=b".parse().unwrap()));
        let builder = regnal::builder(config).store(MemoryStore::default()).transport(network.transport(name));
        nodes.push(builder.wrap_transport(|inner| Counting(inner, sent)).start(TALLY).await.unwrap());
    }
    assert_eq!(nodes[1].write(()).await, Ok(1));
    assert!(sent.load(Relaxed) > 0);
}
