//! Provider accounts that are out of quota.

use rondo_machine::Millis;

use crate::sql::Sql;
use crate::{Result, Store};

impl Store {
    /// Pauses an account until then, unless it is paused for longer already.
    pub fn pause_account(&self, account: &str, until: Millis) -> Result<()> {
        let sql = "INSERT INTO quota_pauses VALUES (?1, ?2) ON CONFLICT DO UPDATE SET until = max(until, ?2)";
        self.write(|tx| tx.run(sql, (account, until))).map(drop)
    }

    /// When the account's pause ends, if it is paused.
    pub fn paused_until(&self, account: &str, now: Millis) -> Result<Option<Millis>> {
        self.read()
            .first("SELECT until FROM quota_pauses WHERE account = ? AND until > ?", (account, now), |row| row.get(0))
    }
}
