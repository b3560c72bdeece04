//! How transcripts spell things.

use regnal_core::{Body, Entry, Index, LogPosition, LogStart, LogWrite, Member, Membership, Message, NodeId};
use regnal_core::{Payload, Round, Run, Seat, Standing, Term};

const MARKS: [(&str, Standing); 5] = [
    ("+", Standing::Promoting),
    ("-", Standing::Leaving),
    ("~", Standing::Demoting),
    ("?", Standing::Learner),
    ("", Standing::Voter),
];

pub(crate) fn name(id: NodeId) -> char {
    char::from(b'a' + id.0 as u8)
}

pub(crate) fn name_or_none(id: Option<NodeId>) -> String {
    id.map_or("none".into(), |id| name(id).into())
}

pub(crate) fn parse_id(name: &str) -> NodeId {
    match name.as_bytes() {
        [letter @ b'a'..=b'z'] => NodeId((letter - b'a').into()),
        _ => panic!("`{name}` is not a node"),
    }
}

pub(crate) fn seat(id: NodeId, standing: Standing) -> Seat {
    Seat { member: Member { id, name: "node".into(), address: "nowhere".into() }, standing, replaces: None }
}

pub(crate) fn parse_seat(text: &str) -> Seat {
    let marked = |(mark, standing): &(&str, Standing)| Some(seat(parse_id(text.strip_prefix(mark)?), *standing));
    MARKS.iter().find_map(marked).expect("the last mark is empty")
}

pub(crate) fn membership(membership: &Membership) -> String {
    let marked = |seat: &Seat| {
        let (mark, _) = MARKS.iter().find(|(_, standing)| *standing == seat.standing).expect("each has a mark");
        format!("{mark}{}", name(seat.member.id))
    };
    format!("{{{}}}", membership.seats.iter().map(marked).collect::<Vec<_>>().join(","))
}

/// `x*500` is 500 of `x`.
pub(crate) fn parse_data(text: &str) -> String {
    text.split_once('*').map_or(text.into(), |(unit, count)| unit.repeat(count.parse().expect("a count")))
}

pub(crate) fn entries(entries: &[Entry]) -> String {
    let spell = |Entry { position, payload, .. }: &Entry| match payload {
        Payload::Blank => position.to_string(),
        Payload::Data(data) if data.len() > 16 => format!("{position}:{}*{}", char::from(data[0]), data.len()),
        Payload::Data(data) => format!("{position}:{}", String::from_utf8_lossy(data)),
        Payload::Membership(members) => format!("{position}:{}", membership(members)),
    };
    format!("[{}]", entries.iter().map(spell).collect::<Vec<_>>().join(" "))
}

pub(crate) fn write(write: &LogWrite) -> String {
    let state = write
        .hard_state
        .map(|state| format!(" term={} vote={} commit={}", state.term, name_or_none(state.vote), state.commit));
    let start = write.start.map(|start| match start {
        LogStart::Compact(base) => format!(" compact={base}"),
        LogStart::Reset(base) => format!(" reset={base}"),
    });
    let added = (!write.entries.is_empty()).then(|| format!(" {}", entries(&write.entries)));
    [state, start, added].into_iter().flatten().collect()
}

pub(crate) fn message(Message { term, body }: &Message) -> String {
    let verdict = |granted: &bool| if *granted { "granted" } else { "refused" };
    match body {
        Body::PreVote { last } => format!("pre-vote term={term} last={last}"),
        Body::PreVoteReply { granted } => format!("pre-vote-{} term={term}", verdict(granted)),
        Body::Vote { last, ordered: false } => format!("vote term={term} last={last}"),
        Body::Vote { last, ordered: true } => format!("vote term={term} last={last} ordered"),
        Body::VoteReply { granted } => format!("vote-{} term={term}", verdict(granted)),
        Body::Append { run, commit } => {
            format!("append term={term} after={} commit={commit} {}", run.anchor(), entries(run.entries()))
        }
        Body::Accepted { matched } => format!("accepted term={term} matched={matched}"),
        Body::Rejected { anchor, hint } => format!("rejected term={term} anchor={anchor} hint={hint}"),
        Body::Heartbeat { round, commit, matched } => {
            format!("heartbeat term={term} round={} commit={commit} matched={matched}", round.0)
        }
        Body::HeartbeatReply { round } => format!("heartbeat-reply term={term} round={}", round.0),
        Body::Offer(snapshot) => format!("offer term={term} last={}", snapshot.checkpoint.last),
        Body::Campaign { last } => format!("campaign term={term} last={last}"),
        Body::StaleTerm => format!("stale-term term={term}"),
    }
}

/// The value in `key=value`.
pub(crate) fn field<'a>(words: &[&'a str], key: &str) -> Option<&'a str> {
    words.iter().find_map(|word| word.strip_prefix(key)?.strip_prefix('='))
}

/// Reads the kinds of message that scripts forge. An append is always empty.
pub(crate) fn parse_message(kind: &str, words: &[&str]) -> Message {
    let text = |key| field(words, key).unwrap_or_else(|| panic!("a {kind} needs {key}="));
    let parse = |digits: &str| digits.parse::<u64>().expect("a number");
    let index = |key| Index(parse(text(key)));
    let position = |key| {
        let (index, term) = text(key).split_once('@').expect("INDEX@TERM");
        LogPosition { term: Term(parse(term)), index: Index(parse(index)) }
    };
    let body = match kind {
        "pre-vote" => Body::PreVote { last: position("last") },
        "vote" => Body::Vote { last: position("last"), ordered: words.contains(&"ordered") },
        "campaign" => Body::Campaign { last: position("last") },
        "accepted" => Body::Accepted { matched: index("matched") },
        "rejected" => Body::Rejected { anchor: index("anchor"), hint: position("hint") },
        "heartbeat-reply" => Body::HeartbeatReply { round: Round(parse(text("round"))) },
        "stale-term" => Body::StaleTerm,
        "append" => {
            let run = Run::checked(position("after"), Vec::new()).expect("an empty run is in order");
            Body::Append { run, commit: index("commit") }
        }
        _ => panic!("cannot forge a {kind}"),
    };
    Message { term: Term(parse(text("term"))), body }
}
