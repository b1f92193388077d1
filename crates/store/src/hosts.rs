//! Each workspace's list of hosts, and the hosts that a run was refused.

use rondo_machine::{HostRule, HostStanding, Millis};
use rondo_spec::config::HostPattern;

use crate::sql::{Json, Sql};
use crate::{Result, Store};

/// An entry of the list, with who made it and when.
#[derive(Debug, Clone, PartialEq)]
pub struct ListedHost {
    pub rule: HostRule,
    pub by: String,
    pub at: Millis,
}

impl Store {
    pub fn hosts(&self, workspace: &str) -> Result<Vec<ListedHost>> {
        let sql = "SELECT json_quote(host), json_quote(standing), listed_by, listed_at FROM hosts WHERE workspace = ? ORDER BY host";
        self.read().all(sql, [workspace], |row| {
            let rule = HostRule { host: row.get::<_, Json<_>>(0)?.0, standing: row.get::<_, Json<_>>(1)?.0 };
            Ok(ListedHost { rule, by: row.get(2)?, at: row.get(3)? })
        })
    }

    /// Puts a host on the list, and gives whether it did. One that is learned never replaces an entry.
    pub fn list_host(&self, workspace: &str, ListedHost { rule, by, at }: &ListedHost) -> Result<bool> {
        let on_conflict = if rule.standing == HostStanding::Learned { "IGNORE" } else { "REPLACE" };
        let sql = format!("INSERT OR {on_conflict} INTO hosts VALUES (?, ?, ?, ?, ?)");
        let row = (workspace, rule.host.to_string(), rule.standing.to_string(), by, at);
        Ok(self.write(|tx| tx.run(&sql, row))? > 0)
    }

    pub fn unlist_host(&self, workspace: &str, host: &HostPattern) -> Result<()> {
        let sql = "DELETE FROM hosts WHERE workspace = ? AND host = ?";
        self.write(|tx| tx.run(sql, (workspace, host.to_string()))).map(drop)
    }

    /// The host and port of each refusal in a run and the runs below it, and whether it was a local one.
    pub fn refused_hosts(&self, run: &str) -> Result<Vec<(String, u16, bool)>> {
        let sql =
            "WITH RECURSIVE family (id) AS (SELECT ? UNION SELECT runs.id FROM runs JOIN family ON parent = family.id)
                   SELECT DISTINCT detail ->> 'host', detail ->> 'port', detail ->> 'is_local' FROM audit
                   WHERE event = 'host.refused' AND run IN family ORDER BY 1, 2";
        self.read().all(sql, [run], |row| Ok((row.get(0)?, row.get(1)?, row.get(2)?)))
    }
}
