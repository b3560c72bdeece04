use crate::net::{Address, BadAddress};
use std::str::FromStr;

/// The addresses of some nodes of one cluster, such as `10.0.0.1:7001,10.0.0.2:7001`.
///
/// Commas or white space part them. A peer list (`a=10.0.0.1:7001,…`) will do as well.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Endpoints(Vec<(String, Address)>);

impl Endpoints {
    /// Each address as it was written. There is at least one.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(written, _)| written.as_str())
    }

    pub(super) fn into_addresses(self) -> impl Iterator<Item = Address> {
        self.0.into_iter().map(|(_, address)| address)
    }
}

impl FromStr for Endpoints {
    type Err = BadAddress;

    fn from_str(text: &str) -> Result<Endpoints, BadAddress> {
        let words = text.split([',', '\n']).map(str::trim).flat_map(words_without_names);
        let endpoints = words.map(|word| Ok((word.to_owned(), word.parse()?))).collect::<Result<Vec<_>, _>>()?;
        if endpoints.is_empty() { Err(BadAddress::new(text, "it is empty")) } else { Ok(Endpoints(endpoints)) }
    }
}

fn words_without_names(item: &str) -> impl Iterator<Item = &str> {
    // What has a port is an address, so it is never taken for a name and lost.
    let named = item.split_once('=').filter(|(name, address)| !name.contains(':') && !address.is_empty());
    named.map_or(item, |(_, address)| address).split_whitespace()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_list_is_read_as_people_type_it() {
        for typed in ["A:1,b:2", " A:1 , b:2,\r\n", "A:1 b:2", "A:1\r\nb:2\r\n", "x=A:1, y = b:2"] {
            assert_eq!(typed.parse::<Endpoints>().unwrap().iter().collect::<Vec<_>>(), ["A:1", "b:2"], "{typed}");
        }
    }

    #[test]
    fn an_empty_list_or_a_bad_item_is_refused() {
        for (typed, why) in [(" , ", "empty"), ("a:1,b", "`b` is not"), ("a:1,b=", "`b=` is not")] {
            let error = typed.parse::<Endpoints>().unwrap_err().to_string();
            assert!(error.contains(why), "{error}");
        }
    }
}
