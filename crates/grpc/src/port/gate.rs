//! A connection's life, from its arrival until it closes.

use super::budget::Budget;
use super::seats::{MAX_NEWCOMERS, Pool, Seats};
use super::{Account, PortLimits, refusals};
use crate::net::{BytesRead, Chain, Socket, Wire};
use crate::{Principal, Rank, Tls};
use futures_util::{Stream, StreamExt};
use metrics::Counter;
use parking_lot::Mutex;
use std::time::{Duration, SystemTime};
use std::{convert::Infallible, fmt::Display, future::ready, io, net::SocketAddr, sync::Arc};
use tokio::net::TcpStream;
use tokio::time::{Instant, sleep, sleep_until, timeout, timeout_at};
use tokio_util::sync::CancellationToken;
use tonic::codegen::http::Extensions;

const PREFACE_BYTES: u64 = 24;
/// A caller that is turned away tries again at once, so the log hears of it only this often.
const COMPLAINT_PAUSE: Duration = Duration::from_secs(2);
/// Callers' certificates are checked again over this many milliseconds, since all at once would delay heartbeats.
const RECHECK_SPREAD_MS: u64 = 1000;

pub(crate) struct Gate {
    node: Arc<str>,
    tls: Option<Tls>,
    handshake_timeout: Duration,
    seats: Mutex<Seats>,
    budget: Arc<Budget>,
    failed_handshakes: Counter,
    denials: Counter,
    complain_at: Mutex<Instant>,
}

/// A connection that has passed its handshake. Each of its requests has this in its extensions.
#[derive(Clone)]
pub(crate) struct Visitor {
    visit: Arc<Visit>,
    principal: Option<Principal>,
    pub(crate) read: BytesRead,
}

struct Visit {
    gate: Arc<Gate>,
    number: u64,
    from: SocketAddr,
    cut: CancellationToken,
    account: Account,
}

/// Closes a connection and frees its seats when it is dropped.
struct Departure(Arc<Visit>);

impl Drop for Departure {
    fn drop(&mut self) {
        self.0.cut.cancel();
        self.0.account.close();
        self.0.gate.seats.lock().leave(self.0.number);
    }
}

impl Gate {
    pub(crate) fn new(node: Arc<str>, port: u16, tls: Option<Tls>, limits: PortLimits) -> Gate {
        Gate {
            tls,
            handshake_timeout: limits.handshake_timeout,
            seats: Mutex::new(Seats::new(port, limits.max_connections)),
            budget: Budget::new(node.clone(), port, limits.max_client_bytes),
            failed_handshakes: refusals(port, "handshake"),
            denials: refusals(port, "rank"),
            complain_at: Mutex::new(Instant::now()),
            node,
        }
    }

    /// The connections that get through their handshakes. Each fails once `cut` is cancelled.
    ///
    /// All handshakes share the one task that polls this, so a storm of them gets one task's share of the runtime.
    pub(crate) fn screen(
        self,
        accepted: impl Stream<Item = (TcpStream, SocketAddr)>,
        cut: CancellationToken,
    ) -> impl Stream<Item = Result<Socket<Visitor>, Infallible>> {
        let gate = Arc::new(self);
        let arrivals = accepted.enumerate().map(move |(number, (tcp, from))| {
            let (gate, number, cut) = (gate.clone(), number as u64, cut.child_token());
            gate.seats.lock().arrive(number, cut.clone());
            let account = gate.budget.open(number, cut.clone());
            receive(tcp, Departure(Arc::new(Visit { gate, number, from, cut, account })))
        });
        arrivals.buffer_unordered(2 * MAX_NEWCOMERS).filter_map(|socket| ready(socket.map(Ok)))
    }

    async fn shake_hands(&self, tcp: TcpStream) -> io::Result<(Box<dyn Wire>, Option<(Principal, Chain)>)> {
        tcp.set_nodelay(true)?;
        let Some(tls) = &self.tls else { return Ok((Box::new(tcp), None)) };
        let (stream, principal, chain) = tls.keys().accept(tcp).await?;
        Ok((Box::new(stream), Some((principal, chain))))
    }
}

async fn receive(tcp: TcpStream, departure: Departure) -> Option<Socket<Visitor>> {
    let visit = departure.0.clone();
    let deadline = Instant::now() + visit.gate.handshake_timeout;
    let shaken = visit.cut.run_until_cancelled(timeout_at(deadline, visit.gate.shake_hands(tcp))).await?;
    let (wire, certified) = match shaken.unwrap_or_else(|_| Err(io::Error::other("its handshake took too long"))) {
        Ok(shaken) => shaken,
        // It hung up, as one does that only looks whether the port is open.
        Err(error) if error.kind() != io::ErrorKind::Other => return None,
        Err(error) => {
            visit.gate.failed_handshakes.increment(1);
            visit.complain(error);
            return None;
        }
    };
    let (principal, chain) = certified.unzip();
    let visitor = Visitor { visit: visit.clone(), principal, read: BytesRead::default() };
    let socket = Socket::new(wire, visit.cut.clone(), visitor.read.clone(), visitor.clone());
    tokio::spawn(async move {
        let supervision = async { tokio::try_join!(visitor.check_preface(deadline), visitor.keep_checking(chain)) };
        if let Some(Err(why)) = visit.cut.run_until_cancelled(supervision).await {
            visit.complain(why);
        }
        drop(departure);
    });
    Some(socket)
}

impl Visit {
    fn complain(&self, why: impl Display) {
        let (mut complain_at, now) = (self.gate.complain_at.lock(), Instant::now());
        if now >= *complain_at {
            *complain_at = now + COMPLAINT_PAUSE;
            tracing::warn!(node = %self.gate.node, from = %self.from, "refused a caller: {why}");
        }
    }
}

impl Visitor {
    pub(crate) fn of(extensions: &Extensions) -> &Visitor {
        extensions.get().expect("every connection has come through the gate")
    }

    /// Who it is, under TLS.
    pub(crate) fn principal(&self) -> Option<&Principal> {
        self.principal.as_ref()
    }

    pub(crate) fn account(&self) -> &Account {
        &self.visit.account
    }

    /// In plain text, anyone may do anything.
    pub(crate) fn check_rank(&self, needed: Rank) -> Result<(), String> {
        self.check(|principal| principal.check_rank(needed))
    }

    /// In plain text, anyone may have any name.
    pub(crate) fn check_node(&self, name: &str) -> Result<(), String> {
        self.check(|principal| principal.check_node(name))
    }

    fn check(&self, check: impl FnOnce(&Principal) -> Result<(), String>) -> Result<(), String> {
        self.principal.as_ref().map_or(Ok(()), check).inspect_err(|why| {
            self.visit.gate.denials.increment(1);
            self.visit.complain(why);
        })
    }

    pub(super) fn sit(&self, pool: Pool) -> Result<(), String> {
        let mut seats = self.visit.gate.seats.lock();
        // Under the lock, or a call that comes late would take a seat that nobody frees.
        if self.visit.cut.is_cancelled() {
            return Err("the connection has closed".into());
        }
        seats.sit(self.visit.number, pool).inspect_err(|why| self.visit.complain(why))
    }

    /// A connection that has made no call by `deadline` is taken for an idle client's, if it speaks HTTP/2 at all.
    async fn check_preface(&self, deadline: Instant) -> Result<(), String> {
        sleep_until(deadline).await;
        if self.read.get() < PREFACE_BYTES {
            self.visit.gate.failed_handshakes.increment(1);
            return Err("its handshake took too long".into());
        }
        let is_newcomer = self.visit.gate.seats.lock().is_newcomer(self.visit.number);
        if is_newcomer { self.sit(Pool::Clients) } else { Ok(()) }
    }

    /// Fails once its certificate has expired, or its CA is no longer trusted.
    async fn keep_checking(&self, chain: Option<Chain>) -> Result<Infallible, String> {
        let (Some(tls), Some(principal), Some(chain)) = (&self.visit.gate.tls, &self.principal, chain) else {
            return std::future::pending().await;
        };
        let mut renewals = tls.renewals();
        // The CAs may have changed during the handshake.
        renewals.mark_changed();
        loop {
            let left = principal.expires.duration_since(SystemTime::now()).unwrap_or_default();
            let _ = timeout(left, renewals.changed()).await;
            sleep(Duration::from_millis(RECHECK_SPREAD_MS / 10 + self.visit.number % RECHECK_SPREAD_MS)).await;
            tls.keys().verify(&chain).map_err(|why| format!("{principal} is no longer let in: {why}"))?;
        }
    }
}
