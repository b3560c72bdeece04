use std::{fmt, str::FromStr};
use tonic::codegen::http::uri::Authority;

/// A host and a port, in lower case.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Address(Authority);

/// Some text is not a host and a port.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("`{text}` is not an address like `host:7001` or `[::1]:7001`: {why}")]
pub struct BadAddress {
    text: String,
    why: &'static str,
}

impl BadAddress {
    pub(crate) fn new(text: &str, why: &'static str) -> BadAddress {
        BadAddress { text: text.trim().to_owned(), why }
    }
}

impl Address {
    pub(crate) fn as_str(&self) -> &str {
        self.0.as_str()
    }

    /// Without the brackets of an IPv6 address.
    pub(crate) fn host(&self) -> &str {
        self.0.host().trim_matches(['[', ']'])
    }
}

impl FromStr for Address {
    type Err = BadAddress;

    /// Lets pass spaces around it, capitals, `http://` and a final slash.
    fn from_str(text: &str) -> Result<Address, BadAddress> {
        let bad = |why| BadAddress::new(text, why);
        let lower = text.trim().to_ascii_lowercase();
        let bare = lower.strip_prefix("http://").unwrap_or(&lower).trim_end_matches('/');
        if bare.contains("://") {
            return Err(bad("its scheme is not supported"));
        }
        let (host, port) = bare.rsplit_once(':').filter(|_| !bare.ends_with(']')).ok_or(bad("it has no port"))?;
        port.parse::<u16>().map_err(|_| bad("its port is not a number up to 65535"))?;
        if host.is_empty() {
            return Err(bad("it has no host"));
        }
        bare.parse().ok().filter(|_| !host.contains(['@', '='])).map(Address).ok_or(bad("its host is malformed"))
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_is_read_as_people_type_it() {
        for (typed, clean) in [(" Node-A:1\r\n", "node-a:1"), ("HTTP://a:80/", "a:80"), ("[::1]:7", "[::1]:7")] {
            assert_eq!(typed.parse::<Address>().unwrap().as_str(), clean);
        }
    }

    #[test]
    fn a_bad_address_is_refused_with_the_reason() {
        let cases = [
            ("", "no port"),
            ("a", "no port"),
            ("[::1]", "no port"),
            ("a:65536", "up to 65535"),
            (":1", "no host"),
            ("a b:1", "malformed"),
            ("::1:7", "malformed"),
            ("me@a:1", "malformed"),
            ("https://a:1", "scheme"),
        ];
        for (typed, why) in cases {
            let error = typed.parse::<Address>().unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
