//! Offers a set of tools as an MCP server on stdin and stdout.

use std::sync::Arc;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, ListToolsResult,
    PaginatedRequestParams, ServerCapabilities, ServerConfig,
};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use rondo_machine::{Code, Failure};
use serde_json::Value;

use super::{Tool, Tools, mcp_name, resolve};

/// Returns when the client hangs up.
pub fn serve(tools: impl Tools) -> Result<(), Failure> {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let served = runtime.block_on(async {
        match Server(Arc::new(tools)).serve(rmcp::transport::stdio()).await {
            Ok(service) => service.waiting().await.map(drop).map_err(|error| error.to_string()),
            Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
            Err(error) => Err(error.to_string()),
        }
    });
    // A read of stdin cannot be cancelled, so it is not waited for.
    runtime.shutdown_background();
    served.map_err(|error| Failure::new(Code::Io, format!("the MCP session failed: {error}")))
}

struct Server<T>(Arc<T>);

impl<T: Tools> Server<T> {
    async fn blocking<R: Send + 'static>(&self, work: impl FnOnce(&T) -> R + Send + 'static) -> Result<R, ErrorData> {
        let tools = self.0.clone();
        tokio::task::spawn_blocking(move || work(&tools)).await.map_err(internal)
    }
}

impl<T: Tools> ServerHandler for Server<T> {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_tools().build())
            .with_server_info(Implementation::new("rondo", env!("CARGO_PKG_VERSION")))
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let offer = |Tool { name, description, input_schema }| {
            rmcp::model::Tool::new(mcp_name(&name), description, input_schema.as_object().cloned().unwrap_or_default())
        };
        let tools = self.blocking(T::list).await?.map_err(internal)?;
        Ok(ListToolsResult::with_all_items(tools.into_iter().map(offer).collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        _: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let called = self.blocking(move |tools| {
            let listed = tools.list()?;
            let name = resolve(&request.name, listed.iter().map(|tool| &tool.name)).map_or(&*request.name, |it| it);
            tools.call(name, Value::Object(request.arguments.unwrap_or_default()))
        });
        // A failure is a result, so that the model reads it.
        let result = match called.await? {
            Ok(value) => CallToolResult::success(vec![ContentBlock::text(value.to_string())]),
            Err(Failure { message, hint, .. }) => {
                CallToolResult::error([message].into_iter().chain(hint).map(ContentBlock::text).collect())
            }
        };
        Ok(result.into())
    }
}

fn internal(error: impl ToString) -> ErrorData {
    ErrorData::internal_error(error.to_string(), None)
}
