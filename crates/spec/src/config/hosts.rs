//! The names of hosts, and the patterns that allow confined commands to reach them.

use std::fmt;
use std::net::IpAddr;
use std::num::NonZeroU16;
use std::str::FromStr;

use serde::{Deserialize, Serialize};
use url::Url;

/// The longest name that DNS has.
const LONGEST_NAME: usize = 253;

/// Which network a confined command has.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum NetworkMode {
    /// Only what the proxy lets through.
    #[default]
    Allowlist,
    /// The machine's own.
    Open,
}

/// A domain or an IP address, in the one spelling by which it is compared. It is safe to show and to paste.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostName(String);

/// Where a command wants to connect.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Destination {
    pub host: HostName,
    pub port: u16,
}

/// `example.com`, `*.example.com` for all names under it, or either with `:PORT` for that port alone.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct HostPattern {
    host: HostName,
    has_wildcard: bool,
    port: Option<u16>,
}

/// Whether an address leads to this machine, or is link-local like a cloud's metadata service.
pub fn is_local_address(address: IpAddr) -> bool {
    match address.to_canonical() {
        IpAddr::V4(v4) => v4.is_loopback() || v4.is_link_local() || v4.octets()[0] == 0,
        IpAddr::V6(v6) => v6.is_loopback() || v6.is_unicast_link_local() || v6.is_unspecified(),
    }
}

impl HostName {
    pub fn as_str(&self) -> &str {
        &self.0
    }

    /// The address, if it is one.
    pub fn address(&self) -> Option<IpAddr> {
        self.0.trim_matches(['[', ']']).parse().ok()
    }

    /// Whether it names this machine's loopback.
    pub fn is_loopback(&self) -> bool {
        match self.address() {
            Some(address) => address.to_canonical().is_loopback() || address.is_unspecified(),
            None => self.0 == "localhost" || self.0.ends_with(".localhost"),
        }
    }

    /// Whether it is known without a look-up to be this machine or link-local.
    pub fn is_local(&self) -> bool {
        self.is_loopback() || self.address().is_some_and(is_local_address)
    }
}

impl FromStr for HostName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let is_label = |label: &str| {
            let is_plain = label.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '-' | '_'));
            is_plain && !label.is_empty() && !label.starts_with('-')
        };
        let name = text.strip_suffix('.').unwrap_or(text);
        match url::Host::parse(name) {
            Ok(url::Host::Domain(domain)) if domain.len() <= LONGEST_NAME && domain.split('.').all(is_label) => {
                Ok(Self(domain))
            }
            Ok(address @ (url::Host::Ipv4(_) | url::Host::Ipv6(_))) => Ok(Self(address.to_string())),
            _ => Err(format!("`{}` is not the name of a host", text.escape_debug())),
        }
    }
}

impl HostPattern {
    /// The host and port of an `http` or `https` URL.
    pub fn of_url(text: &str) -> Option<Self> {
        let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"))?;
        Some(Self { host: url.host_str()?.parse().ok()?, has_wildcard: false, port: url.port_or_known_default() })
    }

    /// The same for each URL that stands anywhere in `text`.
    pub fn of_urls_in(text: &str) -> impl Iterator<Item = Self> {
        let words = text.split(|c: char| c.is_whitespace() || "\"'=,{}".contains(c));
        words.filter_map(Self::of_url)
    }

    pub fn host(&self) -> &HostName {
        &self.host
    }

    pub fn port(&self) -> Option<u16> {
        self.port
    }

    pub fn matches(&self, to: &Destination) -> bool {
        self.matches_host(&to.host) && self.port.is_none_or(|port| port == to.port)
    }

    /// Whether it matches `host` on some port.
    pub fn matches_host(&self, host: &HostName) -> bool {
        if self.has_wildcard {
            host.0.strip_suffix(self.host.as_str()).is_some_and(|front| front.ends_with('.'))
        } else {
            *host == self.host
        }
    }

    /// Whether it names one service or one address, and so means it even if that turns out to be on this machine.
    pub fn is_exact(&self) -> bool {
        !self.has_wildcard && (self.port.is_some() || self.host.address().is_some())
    }
}

impl From<HostName> for HostPattern {
    fn from(host: HostName) -> Self {
        Self { host, has_wildcard: false, port: None }
    }
}

impl FromStr for HostPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let unusable = |_| {
            let forms = "`example.com`, `*.example.com` or `example.com:8443`, without a scheme or a path";
            format!("`{}` is not a host; write {forms}", text.escape_debug())
        };
        let (name, port) = match text.rsplit_once(':').filter(|_| !text.ends_with(']')) {
            Some((name, port)) => (name, Some(port.parse::<NonZeroU16>().map_err(drop).map_err(unusable)?.get())),
            None => (text, None),
        };
        let under = name.strip_prefix("*.");
        let host: HostName = under.unwrap_or(name).parse().map_err(drop).map_err(unusable)?;
        if under.is_some() && host.address().is_some() {
            return Err(unusable(()));
        }
        if host.is_loopback() && port.is_none() {
            return Err(format!("`{text}` is this machine; list its services under `[execution] allow_ports`"));
        }
        Ok(Self { host, has_wildcard: under.is_some(), port })
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl fmt::Display for Destination {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}:{}", self.host, self.port)
    }
}

impl fmt::Display for HostPattern {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}{}", if self.has_wildcard { "*." } else { "" }, self.host)?;
        self.port.map_or(Ok(()), |port| write!(f, ":{port}"))
    }
}

impl TryFrom<String> for HostName {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl TryFrom<String> for HostPattern {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        text.parse()
    }
}

impl From<HostName> for String {
    fn from(host: HostName) -> Self {
        host.0
    }
}

impl From<HostPattern> for String {
    fn from(pattern: HostPattern) -> Self {
        pattern.to_string()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn matches(pattern: &str, host: &str, port: u16) -> bool {
        pattern.parse::<HostPattern>().unwrap().matches(&Destination { host: host.parse().unwrap(), port })
    }

    #[test]
    fn a_pattern_matches_whole_labels_in_any_spelling() {
        assert!(matches("Example.com", "example.COM.", 443) && !matches("example.com", "a.example.com", 443));
        assert!(matches("*.example.com", "a.b.example.com", 80) && !matches("*.example.com", "example.com", 80));
        assert!(!matches("*.example.com", "badexample.com", 80));
        assert!(matches("example.com:8443", "example.com", 8443) && !matches("example.com:8443", "example.com", 443));
        assert!(matches("[2001:db8::1]", "[2001:DB8:0::1]", 1) && matches("[::1]:80", "[::1]", 80));
    }

    #[test]
    fn what_is_no_host_is_refused_and_what_is_one_reads_back() {
        let long = "a.".repeat(200) + "com";
        for text in ["", "*", "*.", "a.*.com", "https://a.com", "a.com/x", "a.com:0", "a b", "a;b", "-a", "a\0b", &long]
        {
            assert!(text.parse::<HostPattern>().unwrap_err().contains("is not a host"), "{text}");
        }
        assert!("localhost".parse::<HostPattern>().unwrap_err().contains("allow_ports"));
        for text in ["a.com", "*.a.com:1", "[2001:db8::1]", "[::1]:80", "192.0.2.1"] {
            assert_eq!(text.parse::<HostPattern>().unwrap().to_string(), text);
        }
    }

    #[test]
    fn this_machine_is_known_in_every_spelling() {
        for text in ["localhost", "a.localhost", "0x7f.1", "2130706433", "0.0.0.0", "[::ffff:127.0.0.1]", "169.254.0.9"]
        {
            assert!(text.parse::<HostName>().unwrap().is_local(), "{text}");
        }
        assert!("[fe80::1]".parse::<HostName>().unwrap().is_local());
        assert!(!"10.0.0.1".parse::<HostName>().unwrap().is_local());
    }

    #[test]
    fn urls_are_found_inside_settings() {
        let text = r#"-c p={base_url="https://u:p@llm.test/v1",x=1} --to=http://localhost:81 postgres://db.test"#;
        let found: Vec<_> = HostPattern::of_urls_in(text).map(String::from).collect();
        assert_eq!(found, ["llm.test:443", "localhost:81"]);
    }
}
