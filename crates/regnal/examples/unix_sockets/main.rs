//! A node whose transport is Unix sockets. It adds its name to a replicated list, prints the list, and runs on.
//! Start one for each of `a`, `b` and `c`:
//!
//! ```sh
//! cargo run -p regnal --example unix_sockets -- --name a --data data/a --peers a=a.sock,b=b.sock,c=c.sock
//! ```
//!
//! To use the transport, copy the `transport` folder. It needs `regnal`, `tokio` and `tracing`.

mod transport;

use clap::Parser;
use regnal::cli::{self, Failure};
use regnal::{Config, Context, Postcard, StateMachine, Whole};
use std::{process::ExitCode, time::Duration};
use transport::UnixTransport;

#[derive(Clone, Default, serde::Serialize, serde::Deserialize)]
struct Arrivals(Vec<String>);

impl StateMachine for Arrivals {
    const NAME: &str = "arrivals";
    type Command = String;
    type Reply = ();
    type Query = ();
    type Answer = String;
    type Codec = Postcard;
    type Snapshot = Whole;

    fn apply(&mut self, _: &Context, name: String) {
        self.0.push(name);
    }

    fn query(&self, (): ()) -> String {
        self.0.join(" ")
    }
}

/// A node on Unix sockets. Each peer's address is the path of its socket.
#[derive(Parser)]
struct Flags {
    #[command(flatten)]
    config: Config,
}

fn main() -> ExitCode {
    cli::main(run(Flags::parse().config))
}

async fn run(config: Config) -> Result<(), Failure> {
    let me = config.me()?;
    let transport = UnixTransport::bind(&me.address)?;
    let node = regnal::builder(config).transport(transport).start(Arrivals::default()).await?;
    let patient = node.with_timeout(Duration::from_secs(600));
    patient.write(me.name.to_string()).await?;
    cli::print(patient.read(()).await?)?;
    Ok(regnal::run_until_signal(&node).await?)
}
