//! `counter.v1.Counter/Add`, as a client in any language would call it.

use super::Args;
use crate::load::{self, Call, Measured, Shape};
use crate::nodes::{self, THREE};
use crate::rpc;
use anyhow::{Result, ensure};
use regnal_counter::Processes;
use regnal_counter::v1::{AddRequest, GetRequest, counter_client::CounterClient};
use serde_json::Value;
use tonic::transport::Channel;

impl Call for CounterClient<Channel> {
    async fn call(&mut self) -> Result<()> {
        self.add(AddRequest { delta: 1, ..AddRequest::default() }).await?;
        Ok(())
    }
}

pub(super) async fn adds(args: &Args) -> Result<Value> {
    let mut cluster = Processes::start_all(nodes::program("regnal-counter")?, &THREE)?;
    let leader = cluster.leader().await?.name;
    let connect = async |name| rpc::connect(cluster.address(name)).await.map(CounterClient::new);
    let links = args.connect(async || connect(args.target(&leader)).await).await?;
    let shape = Shape { payload: size_of::<i64>() as u32, ..args.shape.for_slow_calls() };
    let Measured { acknowledged, report } = load::measure(shape, |caller| links[caller].clone()).await?;
    for name in THREE {
        let total = connect(name).await?.get(GetRequest {}).await?.into_inner().total;
        ensure!(total.try_into() == Ok(acknowledged), "{name} has {total}, and {acknowledged} was acknowledged");
    }
    Ok(report)
}
