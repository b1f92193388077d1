//! What the API remembers of decisions, so that a repeated request gets the first reply.

use serde_json::Value;

use crate::sql::{Json, Sql, int};
use crate::{Error, Result, RunKey, Store};

/// The request that decided a question, and the reply that it got.
#[derive(Debug, Clone)]
pub struct Receipt {
    pub idempotency_key: String,
    pub reply: Option<Value>,
}

impl Store {
    /// How many of a step's questions have been decided or have lapsed.
    pub fn questions_closed(&self, run: RunKey, step: &str) -> Result<u32> {
        let sql = "SELECT count(*) FROM signals WHERE run = ? AND question IS NOT NULL
                   AND coalesce(body ->> '$.decided.path', body ->> '$.outdated.path') = ?";
        Ok(self.read().first(sql, (run.0, step), |row| row.get(0))?.unwrap_or(0))
    }

    pub fn receipt(&self, run: RunKey, question: u64) -> Result<Option<Receipt>> {
        let sql = "SELECT idempotency_key, reply FROM receipts WHERE run = ? AND question = ?";
        self.read().first(sql, (run.0, int(question)), |row| {
            Ok(Receipt { idempotency_key: row.get(0)?, reply: row.get::<_, Option<Json<_>>>(1)?.map(|reply| reply.0) })
        })
    }

    /// Stores the receipt for a question. `None` removes it.
    pub fn set_receipt(&self, run: RunKey, question: u64, receipt: Option<&Receipt>) -> Result<()> {
        self.write(|tx| {
            tx.run("DELETE FROM receipts WHERE run = ? AND question = ?", (run.0, int(question)))?;
            if let Some(Receipt { idempotency_key, reply }) = receipt {
                let row = (run.0, int(question), idempotency_key, reply.as_ref().map(Json));
                tx.run("INSERT INTO receipts VALUES (?, ?, ?, ?)", row)?;
            }
            Ok::<_, Error>(())
        })
    }
}
