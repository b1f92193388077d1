//! What must hold of any text as a file of definitions. The function panics where it does not.

use super::{Catalog, DefinitionKind, Layer, Origin, Runnable, Source};
use crate::config::Config;
use crate::frozen::FrozenJob;
use crate::loops::Scope;
use crate::vocabulary::Vocabulary;

pub fn definition(text: &str, vocabulary: &Vocabulary) {
    let load = |text: &str| {
        let origin = Origin { layer: Layer::Workspace, path: "a.yaml".into() };
        Catalog::load([Source::decode(origin, text.into())], vocabulary)
    };
    let catalog = load(text);
    for diagnostic in catalog.check() {
        let shown = diagnostic.render(false);
        assert!(!shown.contains(|c: char| c.is_control() && !matches!(c, '\n' | '\t')), "{shown:?}");
    }
    // A job that is accepted can be stored with its run and read back.
    for job in catalog.list(DefinitionKind::Job) {
        if let Ok((frozen, _)) = catalog.freeze(Runnable::Job(&job.name), &Scope::default(), &Config::default()) {
            let stored = serde_json::to_string(&frozen).expect("a frozen job serializes");
            assert_eq!(serde_json::from_str::<FrozenJob>(&stored).expect("a stored job is readable"), frozen);
        }
    }
    if !text.contains(['\r', '\u{feff}']) {
        let specs = |catalog: &Catalog| catalog.all().map(|it| (it.name.clone(), it.spec())).collect::<Vec<_>>();
        let saved_on_windows = load(&format!("\u{feff}{}", text.replace('\n', "\r\n")));
        assert_eq!(specs(&saved_on_windows), specs(&catalog));
    }
}
