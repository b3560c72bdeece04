//! Tables for people, and JSON for scripts. Text from nodes reaches the terminal only through here, or as an error.

use comfy_table::{Table, presets};
use regnal::cli::{self, Failure, plain};
use serde::Serialize;

/// Prints `rows` under `headings`. A missing cell is a dash.
pub(crate) fn print_table<const N: usize>(
    headings: [&str; N],
    rows: impl Iterator<Item = [Option<String>; N]>,
) -> Result<(), Failure> {
    let mut table = Table::new();
    table.load_style(presets::NOTHING).set_header(headings);
    table.add_rows(rows.map(|row| row.map(|cell| cell.map_or("-".into(), |text| plain(&text)))));
    table.column_iter_mut().for_each(|column| _ = column.set_padding((0, 2)));
    cli::print(table.trim_fmt())
}

/// Prints `value` on one line.
pub(crate) fn print_json(value: &impl Serialize) -> Result<(), Failure> {
    cli::print(json(value))
}

/// serde_json escapes only the first 32 control characters, and terminals act on more.
fn json(value: &impl Serialize) -> String {
    let json = serde_json::to_string(value).expect("it has only text, numbers and lists");
    let escape = |unit| match u8::try_from(unit) {
        Ok(byte @ ..0x7f) => char::from(byte).to_string(),
        _ => format!("\\u{unit:04x}"),
    };
    json.encode_utf16().map(escape).collect()
}

pub(crate) fn cell(value: Option<impl ToString>) -> Option<String> {
    value.map(|value| value.to_string())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn json_is_printable_ascii_and_means_the_same() {
        let text = "\u{1b}[2J\u{7f}\u{9b}\u{202e}é🙂\"\\";
        assert!(json(&text).bytes().all(|byte| byte.is_ascii_graphic()), "{}", json(&text));
        assert_eq!(serde_json::from_str::<String>(&json(&text)).unwrap(), text);
    }
}
