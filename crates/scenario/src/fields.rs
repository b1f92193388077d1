//! Helpers for reading the fields of a test file.

use rondo_spec::yaml::Field;

/// The line on which a field begins.
pub(crate) fn line_of(field: Field<'_>) -> usize {
    field.report().file().line_of(field.span().start)
}

/// The entries of a map whose keys are the test's own, each read even after one has failed.
pub(crate) fn entries<T>(map: Option<Field<'_>>, read: impl FnMut(Field<'_>) -> Option<T>) -> Option<Vec<T>> {
    let Some(map) = map else { return Some(Vec::new()) };
    Vec::from_iter(map.map()?.field.children().into_iter().map(read)).into_iter().collect()
}
