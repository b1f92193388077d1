//! A project's database as SQL text, and back.

use rondo_testkit::Project;
use rusqlite::Connection;

const TABLES: &str = "FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%' AND type = 'table'";

/// The line of a [`schema`] that stands for the rows.
const ROWS: &str = "-- rows\n";

/// The whole database as statements.
#[cfg(feature = "temporal")]
pub fn dump(project: &Project) -> String {
    with_rows(&schema(project), &rows(project))
}

/// The statements that make an empty database.
pub fn schema(project: &Project) -> String {
    let database = database(project);
    let pragmas = "SELECT 'PRAGMA journal_mode = WAL; PRAGMA foreign_keys = OFF; PRAGMA user_version = ' || user_version \
        FROM pragma_user_version";
    let tables = format!("SELECT sql {TABLES}");
    let others = "SELECT sql FROM sqlite_schema WHERE name NOT LIKE 'sqlite_%' AND type != 'table'";
    let [pragmas, tables, others] = [pragmas, &tables, others].map(|query| statements(&database, query));
    format!("{pragmas}{tables}{ROWS}{others}")
}

/// The statements that insert every row.
pub fn rows(project: &Project) -> String {
    let database = database(project);
    let mut rows = String::new();
    for table in texts(&database, &format!("SELECT name {TABLES}")) {
        let columns = format!("SELECT 'quote(\"' || name || '\")' FROM pragma_table_info('{table}')");
        let values = texts(&database, &columns).join(" || ', ' || ");
        rows +=
            &statements(&database, &format!("SELECT 'INSERT INTO {table} VALUES (' || {values} || ')' FROM {table}"));
    }
    rows
}

/// Puts rows into a schema. They come before its indexes and triggers, so that loading them sets nothing off.
pub fn with_rows(schema: &str, rows: &str) -> String {
    schema.replace(ROWS, rows)
}

/// Runs statements, such as those of a [`dump`], on the project's database.
pub fn load(project: &Project, statements: &str) {
    let database = database(project);
    database.pragma_update(None, "synchronous", "OFF").unwrap();
    database.execute_batch(statements).unwrap();
}

/// The names of the tables that have no row.
pub fn empty_tables(project: &Project) -> Vec<String> {
    let database = database(project);
    let mut tables = texts(&database, &format!("SELECT name {TABLES}"));
    tables.retain(|table| texts(&database, &format!("SELECT '' FROM {table}")).is_empty());
    tables
}

fn database(project: &Project) -> Connection {
    Connection::open(project.home().join("store/rondo.db")).unwrap()
}

fn texts(database: &Connection, sql: &str) -> Vec<String> {
    database.prepare(sql).unwrap().query_map([], |row| row.get(0)).unwrap().map(Result::unwrap).collect()
}

/// The statements that a query gives, each with its end.
fn statements(database: &Connection, query: &str) -> String {
    texts(database, query).into_iter().map(|statement| statement + ";\n").collect()
}
