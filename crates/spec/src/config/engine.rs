//! `[engine]`: which engine drives new runs.

use std::num::NonZeroU32;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

const HOST_TIMEOUT_SECONDS: u32 = 30;

/// How to reach Temporal.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Temporal {
    /// `HOST:PORT`.
    pub address: String,
    pub namespace: String,
    /// The variable that holds the API key.
    pub api_key_env: Option<String>,
    pub tls: Option<Tls>,
    /// How long a silent host is waited for before its work moves.
    pub host_timeout_seconds: u32,
}

/// PEM files. With none, the system's roots vouch for the server.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Tls {
    pub ca_file: Option<PathBuf>,
    pub cert_file: Option<PathBuf>,
    pub key_file: Option<PathBuf>,
    /// The name in the server's certificate, if it is not the address's.
    pub server_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Layer {
    kind: Kind,
    address: Option<String>,
    namespace: Option<String>,
    pub api_key_env: Option<String>,
    tls: Option<toml::Value>,
    host_timeout_seconds: Option<NonZeroU32>,
}

#[derive(PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Kind {
    Embedded,
    Temporal,
}

impl Layer {
    /// How to reach Temporal; `None` for the embedded engine. The error is the key at fault, and why.
    pub fn read(self) -> Result<Option<Temporal>, (&'static str, String)> {
        if self.kind == Kind::Embedded {
            return Ok(None);
        }
        let address = self.address.unwrap_or_else(|| "127.0.0.1:7233".into());
        let fits = |(host, port): (&str, &str)| !host.is_empty() && !host.contains('/') && port.parse::<u16>().is_ok();
        if !address.rsplit_once(':').is_some_and(fits) {
            return Err(("address", "`address` is HOST:PORT with no scheme, as in \"127.0.0.1:7233\"".into()));
        }
        let tls = match self.tls {
            // A key must not cross the network in the clear unless the file says so.
            None if self.api_key_env.is_some() => Some(Tls::default()),
            Some(toml::Value::Boolean(true)) => Some(Tls::default()),
            None | Some(toml::Value::Boolean(false)) => None,
            Some(table @ toml::Value::Table(_)) => {
                Some(table.try_into().map_err(|error: toml::de::Error| ("tls", error.message().to_owned()))?)
            }
            Some(_) => return Err(("tls", "`tls` is `true`, `false` or a table such as { ca_file = \"…\" }".into())),
        };
        if tls.as_ref().is_some_and(|tls| tls.cert_file.is_some() != tls.key_file.is_some()) {
            return Err(("tls", "`cert_file` and `key_file` go together; give both or neither".into()));
        }
        Ok(Some(Temporal {
            address,
            namespace: self.namespace.unwrap_or_else(|| "default".into()),
            api_key_env: self.api_key_env,
            tls,
            host_timeout_seconds: self.host_timeout_seconds.map_or(HOST_TIMEOUT_SECONDS, NonZeroU32::get),
        }))
    }
}
