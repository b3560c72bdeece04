//! Values as people type them. A flag, a variable and a key in a file all go through one parser.

use crate::{ByteSize, ClusterId, ConfigError, Peers};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Unexpected, Visitor};
use serde::{Serialize, Serializer};
use std::{fmt, marker::PhantomData, path::PathBuf, time::Duration};

/// Far beyond any use, and short enough to add to any clock.
const LONGEST_DURATION: Duration = Duration::from_secs(100 * 365 * 86_400);

/// The type of a setting.
pub(crate) trait Value: Clone + Send + Sync + 'static {
    /// Stands for it in help and in errors.
    const PLACEHOLDER: &str;
    /// How a file may give it, besides as a string.
    const FORM: Form = Form::Text;

    /// `text` is trimmed, and not empty.
    fn from_text(text: &str) -> Result<Self, String>;

    fn to_text(&self) -> String;
}

#[derive(PartialEq)]
pub(crate) enum Form {
    Text,
    Number,
    Boolean,
    List,
}

pub(crate) fn parse<T: Value>(text: &str) -> Result<T, String> {
    match text.trim() {
        "" => Err("it is empty".into()),
        text => T::from_text(text),
    }
}

impl Value for String {
    const PLACEHOLDER: &str = "NAME";

    fn from_text(text: &str) -> Result<String, String> {
        Ok(text.into())
    }

    fn to_text(&self) -> String {
        self.clone()
    }
}

impl Value for PathBuf {
    const PLACEHOLDER: &str = "PATH";

    fn from_text(text: &str) -> Result<PathBuf, String> {
        let path = PathBuf::from(text);
        if path.starts_with("~") { Err("only a shell expands `~`: give the whole path".into()) } else { Ok(path) }
    }

    fn to_text(&self) -> String {
        self.display().to_string()
    }
}

impl Value for Peers {
    const PLACEHOLDER: &str = "NAME=HOST:PORT,...";
    const FORM: Form = Form::List;

    fn from_text(text: &str) -> Result<Peers, String> {
        text.parse().map_err(|ConfigError(why)| why)
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl Value for ClusterId {
    const PLACEHOLDER: &str = "ID";

    fn from_text(text: &str) -> Result<ClusterId, String> {
        text.parse().map_err(|ConfigError(why)| why)
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl Value for bool {
    const PLACEHOLDER: &str = "BOOL";
    const FORM: Form = Form::Boolean;

    fn from_text(text: &str) -> Result<bool, String> {
        match &*text.to_ascii_lowercase() {
            "true" | "yes" | "on" | "1" => Ok(true),
            "false" | "no" | "off" | "0" => Ok(false),
            _ => Err(format!("{text:?} is neither true nor false")),
        }
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl Value for usize {
    const PLACEHOLDER: &str = "NUMBER";
    const FORM: Form = Form::Number;

    fn from_text(text: &str) -> Result<usize, String> {
        text.parse().map_err(|error| format!("{text:?} is not a count: {error}"))
    }

    fn to_text(&self) -> String {
        self.to_string()
    }
}

impl Value for Duration {
    const PLACEHOLDER: &str = "DURATION";
    /// So that a bare number is told that it needs a unit.
    const FORM: Form = Form::Number;

    fn from_text(text: &str) -> Result<Duration, String> {
        // In lower case, since `5M` would be five months.
        match humantime::parse_duration(&text.to_ascii_lowercase()) {
            Ok(duration) if duration <= LONGEST_DURATION => Ok(duration),
            Ok(_) => Err(format!("{text:?} is longer than 100 years")),
            Err(error) => Err(format!("{text:?} is not a duration like 300ms or 2s: {error}")),
        }
    }

    fn to_text(&self) -> String {
        humantime::format_duration(*self).to_string()
    }
}

impl Value for ByteSize {
    const PLACEHOLDER: &str = "SIZE";
    const FORM: Form = Form::Number;

    fn from_text(text: &str) -> Result<ByteSize, String> {
        text.parse().map_err(|_| format!("{text:?} is not a size like 4096, 500kB or 64MiB"))
    }

    /// In bytes, since its own `Display` rounds.
    fn to_text(&self) -> String {
        self.0.to_string()
    }
}

pub(super) fn serialize<T: Value, S: Serializer>(value: &Option<T>, serializer: S) -> Result<S::Ok, S::Error> {
    value.as_ref().map(T::to_text).serialize(serializer)
}

pub(super) fn deserialize<'de, T: Value, D: Deserializer<'de>>(deserializer: D) -> Result<Option<T>, D::Error> {
    deserializer.deserialize_any(Written(PhantomData))
}

struct Written<T>(PhantomData<T>);

impl<T: Value> Written<T> {
    fn visit_as<E: de::Error>(self, forms: &[Form], found: Unexpected, text: &str) -> Result<Option<T>, E> {
        if forms.contains(&T::FORM) { self.visit_str(text) } else { Err(E::invalid_type(found, &self)) }
    }
}

impl<'de, T: Value> Visitor<'de> for Written<T> {
    type Value = Option<T>;

    fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "a string with the {}", T::PLACEHOLDER)
    }

    fn visit_unit<E: de::Error>(self) -> Result<Option<T>, E> {
        Ok(None)
    }

    fn visit_str<E: de::Error>(self, text: &str) -> Result<Option<T>, E> {
        parse(text).map(Some).map_err(E::custom)
    }

    fn visit_bool<E: de::Error>(self, value: bool) -> Result<Option<T>, E> {
        self.visit_as(&[Form::Boolean], Unexpected::Bool(value), &value.to_string())
    }

    fn visit_i64<E: de::Error>(self, value: i64) -> Result<Option<T>, E> {
        self.visit_as(&[Form::Number, Form::Boolean], Unexpected::Signed(value), &value.to_string())
    }

    fn visit_u64<E: de::Error>(self, value: u64) -> Result<Option<T>, E> {
        self.visit_as(&[Form::Number, Form::Boolean], Unexpected::Unsigned(value), &value.to_string())
    }

    fn visit_seq<A: SeqAccess<'de>>(self, mut items: A) -> Result<Option<T>, A::Error> {
        let items = std::iter::from_fn(|| items.next_element().transpose()).collect::<Result<Vec<String>, _>>()?;
        self.visit_as(&[Form::List], Unexpected::Seq, &items.join(","))
    }

    fn visit_map<A: MapAccess<'de>>(self, mut pairs: A) -> Result<Option<T>, A::Error> {
        let pairs = std::iter::from_fn(|| pairs.next_entry::<String, String>().transpose());
        let items = pairs.map(|pair| pair.map(|(key, value)| format!("{key}={value}")));
        self.visit_as(&[Form::List], Unexpected::Map, &items.collect::<Result<Vec<_>, _>>()?.join(","))
    }
}
