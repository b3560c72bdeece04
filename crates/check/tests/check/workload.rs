//! Simulated clients of a correct store, so every history made here is linearizable.

use regnal_check::Builtin;
use serde_json::{Value, json};

#[derive(Clone, Copy, Debug)]
pub(crate) struct Workload {
    pub(crate) model: Builtin,
    pub(crate) operations: usize,
    pub(crate) clients: usize,
    pub(crate) keys: usize,
    /// Values and deltas are drawn from `1..=values`. With 0, each is the operation's own number.
    pub(crate) values: usize,
    /// The share of operations whose client times out. Half of them take effect, some only afterwards.
    pub(crate) unknown: f64,
    pub(crate) seed: u64,
}

#[derive(Clone)]
struct Request {
    f: &'static str,
    key: usize,
    value: Value,
}

enum Client {
    Idle,
    Waiting(Request),
    Answered(Request, &'static str),
}

impl Workload {
    pub(crate) fn generate(&self, mut emit: impl FnMut(Value)) {
        let mut rng = fastrand::Rng::with_seed(self.seed);
        let initial = match self.model {
            Builtin::Register => json!(null),
            Builtin::Kv => json!(""),
            Builtin::Counter => json!(0),
        };
        let mut store = vec![initial; self.keys];
        let mut clients: Vec<_> = (0..self.clients).map(|_| Client::Idle).collect();
        let mut delayed = Vec::new();
        let (mut invoked, mut completed) = (0, 0);
        while completed < self.operations {
            if !delayed.is_empty() && rng.usize(..10 * self.clients) == 0 {
                apply(&mut store, delayed.swap_remove(rng.usize(..delayed.len())));
            }
            let process = rng.usize(..self.clients);
            let mut record = |kind: &str, Request { f, key, value }: &Request| {
                emit(json!({"process": process, "type": kind, "f": f, "key": key, "value": value}));
            };
            clients[process] = match std::mem::replace(&mut clients[process], Client::Idle) {
                Client::Idle if invoked == self.operations => Client::Idle,
                Client::Idle => {
                    invoked += 1;
                    let request = self.request(&mut rng, invoked, &store);
                    record("invoke", &request);
                    Client::Waiting(request)
                }
                Client::Waiting(request) if rng.f64() < self.unknown => {
                    match rng.u8(..4) {
                        0 => drop(apply(&mut store, request.clone())),
                        1 => delayed.push(request.clone()),
                        _ => {}
                    }
                    Client::Answered(request, "info")
                }
                Client::Waiting(request) => apply(&mut store, request),
                Client::Answered(request, kind) => {
                    completed += 1;
                    record(kind, &request);
                    Client::Idle
                }
            };
        }
    }

    fn request(&self, rng: &mut fastrand::Rng, number: usize, store: &[Value]) -> Request {
        let key = rng.usize(..self.keys);
        let fresh = if self.values == 0 { number } else { rng.usize(1..=self.values) };
        let (f, value) = match (self.model, rng.u8(..10)) {
            (Builtin::Kv, 0..4) => ("get", json!(null)),
            (Builtin::Kv, 4) => ("put", json!(format!("{fresh} "))),
            (Builtin::Kv, _) => ("append", json!(format!("{fresh} "))),
            (_, 0..4) => ("read", json!(null)),
            (Builtin::Register, 4..7) => ("write", json!(fresh)),
            (Builtin::Register, _) => ("cas", json!([store[key], fresh])),
            (Builtin::Counter, _) => ("add", json!(fresh)),
        };
        Request { f, key, value }
    }
}

fn apply(store: &mut [Value], mut request: Request) -> Client {
    let (state, value) = (&mut store[request.key], &mut request.value);
    match request.f {
        "read" | "get" => *value = state.clone(),
        "write" | "put" => *state = value.clone(),
        "cas" if value[0] == *state => *state = value[1].clone(),
        "cas" => return Client::Answered(request, "fail"),
        "append" => *state = json!([state.as_str().unwrap(), value.as_str().unwrap()].concat()),
        _ => {
            *state = json!(state.as_i64().unwrap() + value.as_i64().unwrap());
            *value = state.clone();
        }
    }
    Client::Answered(request, "ok")
}
