//! `get`, `list` and `watch`.

use bytes::Bytes;
use regnal::cli::Failure;
use regnal::{Applied, Client, Start};
use regnal_kv::{Command, Edit, Kv, Outcome, Query};
use std::io::{self, Write};

pub(crate) async fn get(client: &Client<Kv>, key: Bytes, is_raw: bool) -> Result<(), Failure> {
    let value = client.read(Query::Get(key.clone())).await?.value();
    let value = value.ok_or_else(|| Failure::new(format!("there is no value at {}", escaped(&key))))?;
    print(&[&value[..], if is_raw { b"" } else { b"\n" }].concat())
}

pub(crate) async fn list(client: &Client<Kv>, prefix: Bytes) -> Result<(), Failure> {
    let mut after = None;
    loop {
        let mut rows = client.read(Query::List { prefix: prefix.clone(), after }).await?.rows();
        print(rows.iter().map(|(key, value)| line(&[key, value])).collect::<String>().as_bytes())?;
        let Some((last, _)) = rows.pop() else { return Ok(()) };
        after = Some(last);
    }
}

pub(crate) async fn watch(client: &Client<Kv>, prefix: &[u8], start: Start) -> Result<(), Failure> {
    let mut changes = client.subscribe(start).await?;
    // A script can wait for this, to know that it will see all that it does next.
    let _ = writeln!(io::stderr(), "watching");
    loop {
        let Applied { position, command, reply, .. } = changes.next().await?;
        let (Command::Write(key, edit, _), Ok(Outcome::Done)) = (command, reply) else { continue };
        if key.starts_with(prefix) {
            let change = match edit {
                Edit::Put(value) | Edit::Swap { new: value, .. } => line(&[b"put", &key, &value]),
                Edit::Append(more) => line(&[b"append", &key, &more]),
                Edit::Delete => line(&[b"delete", &key]),
            };
            print(format!("{position}\t{change}").as_bytes())?;
        }
    }
}

fn print(bytes: &[u8]) -> Result<(), Failure> {
    let printed = io::stdout().write_all(bytes).and_then(|()| io::stdout().flush());
    printed.map_err(|error| Failure::new(format!("cannot print the result: {error}")))
}

fn line(fields: &[&[u8]]) -> String {
    fields.iter().map(|field| escaped(field)).collect::<Vec<_>>().join("\t") + "\n"
}

/// Spells out whatever would break a line or act on a terminal, in a way that `printf %b` undoes.
fn escaped(bytes: &[u8]) -> String {
    let mut text = String::with_capacity(bytes.len());
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            if character.is_control() || character == '\\' {
                text += &character.to_string().as_bytes().escape_ascii().to_string();
            } else {
                text.push(character);
            }
        }
        text.extend(chunk.invalid().escape_ascii().map(char::from));
    }
    text
}
