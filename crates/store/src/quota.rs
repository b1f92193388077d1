//! Provider accounts that are out of quota.

use rondo_machine::{Millis, Pause};

use crate::sql::Sql;
use crate::{Result, Store};

impl Store {
    /// Pauses an account, unless it is paused for longer already.
    pub fn pause_account(&self, account: &str, pause: &Pause) -> Result<()> {
        let sql = "INSERT INTO quota_pauses VALUES (?1, ?2, ?3)
                   ON CONFLICT DO UPDATE SET until = ?2, said = ?3 WHERE until < ?2";
        self.write(|tx| tx.run(sql, (account, pause.until, &pause.said))).map(drop)
    }

    /// Forgets every pause, so that each provider is asked again.
    pub fn lift_pauses(&self) -> Result<()> {
        self.write(|tx| tx.run("DELETE FROM quota_pauses", ())).map(drop)
    }

    /// The account's pause, if it is paused.
    pub fn pause_of(&self, account: &str, now: Millis) -> Result<Option<Pause>> {
        let sql = "SELECT until, said FROM quota_pauses WHERE account = ? AND until > ?";
        self.read().first(sql, (account, now), |row| Ok(Pause { said: row.get(1)?, ..Pause::until(row.get(0)?) }))
    }
}
