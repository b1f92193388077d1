//! Which tools the user has switched off, in every workspace.

use crate::sql::Sql;
use crate::{Result, Store};

impl Store {
    pub fn disabled_tools(&self) -> Result<Vec<String>> {
        self.read().all("SELECT name FROM disabled_tools", [], |row| row.get(0))
    }

    pub fn set_tool_active(&self, name: &str, active: bool) -> Result<()> {
        let sql = if active {
            "DELETE FROM disabled_tools WHERE name = ?"
        } else {
            "INSERT OR IGNORE INTO disabled_tools VALUES (?)"
        };
        self.write(|tx| tx.run(sql, [name])).map(drop)
    }
}
