//! Reaching Temporal.

use std::path::PathBuf;
use std::time::Duration;

use rondo_runtime::{Error, ErrorKind, Result};
use rondo_spec::config::{Temporal, Tls};
use temporalio_client::tonic::{Code, IntoRequest};
use temporalio_client::{Client, ClientOptions, ClientTlsOptions, Connection, ConnectionOptions, TlsOptions, Url};
use temporalio_common::protos::temporal::api::workflowservice::v1::DescribeNamespaceRequest;

/// The pause before Temporal is tried again.
pub const RETRY: Duration = Duration::from_secs(1);

/// A Temporal to connect to.
pub struct Target {
    options: ConnectionOptions,
    settings: Temporal,
}

impl Target {
    /// Refuses settings that could never work. `identity` names this process in histories.
    pub fn new(settings: &Temporal, identity: &str) -> Result<Self> {
        let scheme = if settings.tls.is_some() { "https" } else { "http" };
        let url = Url::parse(&format!("{scheme}://{}", settings.address))
            .map_err(|error| Error::invalid(format!("`[engine] address` cannot be used: {error}")))?;
        let key = |name: &String| {
            let unset = || Error::invalid(format!("{name}, which `[engine] api_key_env` names, is not set"));
            std::env::var(name)
                .ok()
                .filter(|key| !key.is_empty())
                .ok_or_else(|| unset().with_hint("export the key in it"))
        };
        let options = ConnectionOptions::new(url)
            .identity(identity)
            .maybe_api_key(settings.api_key_env.as_ref().map(key).transpose()?)
            .maybe_tls_options(settings.tls.as_ref().map(tls).transpose()?)
            .connect_timeout(Duration::from_secs(10))
            .build();
        Ok(Self { options, settings: settings.clone() })
    }

    /// Waits for as long as Temporal is away or turns this process down, and logs why.
    pub async fn connect(&self) -> Client {
        let mut told = String::new();
        loop {
            match self.try_connect().await {
                Ok(client) => {
                    tracing::info!(
                        address = self.settings.address,
                        namespace = self.settings.namespace,
                        "reached Temporal"
                    );
                    return client;
                }
                Err(why) if why != told => {
                    tracing::warn!(
                        address = self.settings.address,
                        error = why,
                        "waiting for Temporal; check `[engine]`"
                    );
                    told = why;
                }
                Err(_) => {}
            }
            tokio::time::sleep(RETRY).await;
        }
    }

    async fn try_connect(&self) -> Result<Client, String> {
        let connection = Connection::connect(self.options.clone()).await.map_err(|error| causes(&error))?;
        let namespace = self.settings.namespace.clone();
        let request = DescribeNamespaceRequest { namespace: namespace.clone(), ..Default::default() };
        if let Err(status) = connection.workflow_service().describe_namespace(request.into_request()).await
            && status.code() == Code::NotFound
        {
            return Err(format!("it has no namespace `{namespace}`"));
        }
        Client::new(connection, ClientOptions::new(namespace).build()).map_err(|error| causes(&error))
    }
}

/// Reads the files that `[engine] tls` names.
fn tls(Tls { ca_file, cert_file, key_file, server_name }: &Tls) -> Result<TlsOptions> {
    let read = |file: &Option<PathBuf>| {
        let unread = |file, error| Error::file(file, &error).with_hint("`[engine] tls` names it");
        file.as_deref().map(|file| std::fs::read(file).map_err(|error| unread(file, error))).transpose()
    };
    let own = read(cert_file)?.zip(read(key_file)?);
    Ok(TlsOptions::builder()
        .maybe_server_root_ca_cert(read(ca_file)?)
        .maybe_domain(server_name.clone())
        .maybe_client_tls_options(
            own.map(|(cert, key)| ClientTlsOptions::builder().client_cert(cert).client_private_key(key).build()),
        )
        .build())
}

/// The innermost cause of an error, which the SDK's own messages leave out.
fn causes(error: &dyn std::error::Error) -> String {
    let innermost = std::iter::successors(Some(error), |error| error.source()).last();
    innermost.unwrap_or(error).to_string()
}

pub fn internal(error: impl std::error::Error) -> Error {
    Error::new(ErrorKind::Internal, format!("Temporal's SDK failed: {}", causes(&error)))
}
