//! Backups and snapshots of a remote node, whichever machine it runs.

use super::{ClientOptions, Endpoints};
use crate::generated::admin_service_client::AdminServiceClient;
use crate::net::{self, BoxError, Connection, Dialer};
use futures_util::stream;
use regnal_core::Index;
use regnal_node::{BACKUP_PATIENCE, Backup, ReadError};
use regnal_replica::{Cause, wire::proto};
use std::{collections::BTreeMap, io, time::Duration};
use tokio::time::{sleep, timeout};
use tonic::transport::Channel;

const PAUSE: Duration = Duration::from_millis(50);

/// Begins a backup from the first of `endpoints` that can give one. The options' timeout bounds that search,
/// and the transfer may then take as long as it keeps moving.
pub async fn fetch_backup(endpoints: &Endpoints, options: &ClientOptions) -> Result<Backup, ReadError> {
    let mut obstacles: BTreeMap<_, _> = endpoints.iter().map(|it| (it, Cause::TimedOut.to_string())).collect();
    let search = async {
        let mut patience = options.attempt_timeout.min(options.timeout / 2);
        loop {
            for endpoint in endpoints.iter() {
                match timeout(patience, begin_backup(endpoint, options)).await {
                    Ok(Ok(backup)) => return Ok(backup),
                    Ok(Err(error)) if is_denial(&error) => {
                        return Err(ReadError(Cause::Invalid(net::root_cause(&*error))));
                    }
                    Ok(Err(error)) => drop(obstacles.insert(endpoint, net::root_cause(&*error))),
                    // It may only be slow, under load.
                    Err(_) => patience = patience.saturating_add(patience / 2),
                }
            }
            sleep(PAUSE).await;
        }
    };
    timeout(options.timeout, search).await.map_err(|_| {
        let lines: String = obstacles.iter().map(|(endpoint, why)| format!("\n  {endpoint}: {why}")).collect();
        ReadError(Cause::NotReady(format!("no node could give a backup:{lines}")))
    })?
}

fn is_denial(error: &BoxError) -> bool {
    error.downcast_ref::<tonic::Status>().is_some_and(|status| status.code() == tonic::Code::PermissionDenied)
}

async fn begin_backup(endpoint: &str, options: &ClientOptions) -> Result<Backup, BoxError> {
    let (connection, mut admin) = connect(endpoint, options).await?;
    let chunks = admin.backup(proto::Empty {}).await?.into_inner();
    Ok(Backup::new(stream::try_unfold((chunks, connection), async |(mut chunks, connection)| {
        let broke_off = |why| io::Error::other(format!("the transfer broke off: {why}"));
        let chunk =
            timeout(BACKUP_PATIENCE, chunks.message()).await.map_err(|_| broke_off(Cause::TimedOut.to_string()))?;
        Ok(chunk.map_err(|status| broke_off(net::root_cause(&status)))?.map(|chunk| (chunk.data, (chunks, connection))))
    })))
}

/// Has the node at `endpoint` save its state now. Gives the last entry that is covered.
pub async fn take_snapshot(endpoint: &str, options: &ClientOptions) -> Result<Index, ReadError> {
    let ask = async {
        let (_connection, mut admin) = connect(endpoint, options).await?;
        Ok::<_, BoxError>(Index(admin.take_snapshot(proto::Empty {}).await?.into_inner().index))
    };
    let answer = timeout(options.timeout, ask).await.map_err(|_| ReadError(Cause::TimedOut))?;
    answer.map_err(|error| {
        let cause = if is_denial(&error) { Cause::Invalid } else { Cause::NotReady };
        ReadError(cause(net::root_cause(&*error)))
    })
}

async fn connect(
    endpoint: &str,
    options: &ClientOptions,
) -> Result<(Connection, AdminServiceClient<Channel>), BoxError> {
    let connection = Dialer::for_client(options.tls.as_ref()).connect(&endpoint.parse()?).await?;
    let admin = AdminServiceClient::new(connection.channel.clone());
    Ok((connection, admin))
}
