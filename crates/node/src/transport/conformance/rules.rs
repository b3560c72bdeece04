//! What the suite checks.

use super::packets;
use super::trial::{End, Outcome, Trial};
use regnal_replica::Packet;
use std::sync::Arc;
use tokio::{runtime::Handle, sync::oneshot};

/// How much is sent to a peer that is absent, on each lane. A transport may keep less than half.
const CONTROL_FLOOD_BYTES: usize = 128 << 20;
const BULK_FLOOD_BYTES: usize = 1 << 30;

#[derive(Clone, Copy, Debug)]
pub(super) enum Rule {
    EveryKind,
    Addressing,
    Largest,
    AbsentPeer,
    Restart,
    Closing,
    Dropping,
}

impl Rule {
    pub(super) const ALL: [Rule; 7] = {
        use Rule::*;
        [EveryKind, Addressing, Largest, Closing, Dropping, Restart, AbsentPeer]
    };

    pub(super) fn text(self) -> &'static str {
        match self {
            Rule::EveryKind => "every kind of packet arrives unaltered",
            Rule::Addressing => "both lanes lead from each node to each other, and to no third",
            Rule::Largest => "the largest packet arrives",
            Rule::AbsentPeer => "an absent peer blocks no send, delays no other and takes bounded memory",
            Rule::Restart => "a peer that restarts on its address is reached again",
            Rule::Closing => "closing frees the address",
            Rule::Dropping => "dropping frees the address",
        }
    }

    pub(super) async fn check(self, trial: &mut Trial<'_>) -> Outcome {
        let (mut a, mut b) = (trial.start(None)?, trial.start(None)?);
        match self {
            Rule::EveryKind => {
                for packet in packets::every_kind(&a.address) {
                    trial.pass(&mut a, &mut b, packet).await?;
                }
                Ok(())
            }
            Rule::Addressing => addressing(trial, a, b).await,
            Rule::Largest => {
                let packet = packets::largest(&a.address);
                trial.pass(&mut a, &mut b, packet).await.map(drop)
            }
            Rule::AbsentPeer => absent_peer(trial, a, b).await,
            Rule::Restart => restart(trial, a, b).await,
            Rule::Closing => {
                exchange(trial, &mut a, &mut b, 0).await?;
                let address = trial.close(b).await?;
                trial.start(Some(&address)).map(drop)
            }
            Rule::Dropping => {
                exchange(trial, &mut a, &mut b, 0).await?;
                let address = b.address.clone();
                drop(b);
                trial.start_when_free(&address).await.map(drop)
            }
        }
    }
}

async fn exchange(trial: &Trial<'_>, a: &mut End, b: &mut End, stamp: u64) -> Outcome {
    trial.pass_both(a, b, stamp).await?;
    trial.pass_both(b, a, stamp).await.map(drop)
}

async fn addressing(trial: &mut Trial<'_>, mut a: End, mut b: End) -> Outcome {
    let mut c = trial.start(None)?;
    // Twice, so that whatever went astray the first time is seen.
    for round in [0, 3] {
        exchange(trial, &mut a, &mut b, round).await?;
        exchange(trial, &mut b, &mut c, round + 1).await?;
        exchange(trial, &mut c, &mut a, round + 2).await?;
    }
    Ok(())
}

async fn restart(trial: &mut Trial<'_>, mut a: End, mut b: End) -> Outcome {
    exchange(trial, &mut a, &mut b, 0).await?;
    for stamp in 1..3 {
        let (address, sent_to_the_old) = (b.address.clone(), std::mem::take(&mut b.expected));
        // Once in good order, and once as in a crash.
        if stamp == 1 {
            trial.close(b).await?;
        } else {
            drop(b);
        }
        a.transport.send(&address, packets::control(&a.address, 0));
        b = trial.start_when_free(&address).await?;
        b.expected = sent_to_the_old;
        exchange(trial, &mut a, &mut b, stamp).await?;
    }
    Ok(())
}

async fn absent_peer(trial: &mut Trial<'_>, mut a: End, mut b: End) -> Outcome {
    let absent = trial.start(None)?;
    let absent = trial.close(absent).await?;
    let floods = [
        (packets::control(&a.address, 0), CONTROL_FLOOD_BYTES),
        (packets::bulk(&a.address, 0, vec![0; 1 << 20].into()), BULK_FLOOD_BYTES),
    ];
    for (packet, bytes) in &floods {
        a = flood(trial, a, absent.clone(), packet.clone(), bytes / packet.weight()).await?;
        // Every copy shares the packet's sender.
        let kept = Arc::strong_count(&packet.from) * packet.weight();
        if kept >= bytes / 2 {
            return Err(format!("it keeps {} of the {} MiB that were sent", kept >> 20, bytes >> 20));
        }
    }
    trial.pass_both(&mut a, &mut b, 1).await?;
    // A transport that encodes at once keeps no packet, but gives itself away by what it delivers.
    let mut late = trial.start(Some(&absent))?;
    late.expected.extend(floods.map(|(packet, _)| packet));
    match trial.pass_both(&mut a, &mut late, 2).await? {
        kept if kept >= BULK_FLOOD_BYTES / 2 => Err(format!("it kept {} MiB until the peer came", kept >> 20)),
        _ => Ok(()),
    }
}

/// On a thread of its own, so that a send which blocks for good is reported.
async fn flood(trial: &Trial<'_>, mut from: End, to: Arc<str>, packet: Packet, count: usize) -> Outcome<End> {
    let (runtime, (done, ended)) = (Handle::current(), oneshot::channel());
    std::thread::spawn(move || {
        let _entered = runtime.enter();
        std::iter::repeat_n(packet, count).for_each(|packet| from.transport.send(&to, packet));
        let _ = done.send(from);
    });
    trial.within("sending did not end", ended).await?.map_err(|_| "a send panicked".into())
}
