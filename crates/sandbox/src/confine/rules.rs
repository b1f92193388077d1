//! What a confined program may do with which paths.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Component, Path, PathBuf};

/// How many symlinks a path may lead through, as in Linux.
const MAX_LINKS: usize = 40;

/// How a path appears in the sandbox.
#[derive(Debug, Clone, PartialEq, Eq)]
pub(super) enum Rule {
    Hidden,
    /// Hidden, and where there are mounts an empty folder that can be written and is thrown away.
    Scratch,
    Read,
    Write,
    /// Writable, and really this folder. No file of it can be given a second name elsewhere.
    Private(PathBuf),
    /// Readable, and really this folder. It takes mounts.
    Substitute(PathBuf),
}

/// Rules by path. The rule for a path holds for all inside it that has none of its own, and what no rule covers can be
/// read. A path that does not exist gets none. Set them in this order: what is hidden, written, read, and protected.
#[derive(Debug, Clone, Default)]
pub struct FileRules {
    /// By real path, so that a folder comes before what it holds.
    pub(super) paths: BTreeMap<PathBuf, Rule>,
    /// The symlinks on the way to those paths, with their targets.
    pub(super) links: BTreeMap<PathBuf, PathBuf>,
}

impl FileRules {
    /// Puts `path` out of sight.
    pub fn hide(&mut self, path: &Path) {
        self.cover(path, Rule::Hidden);
    }

    /// Puts the folder `path` out of sight. Where there are mounts, an empty one that can be written takes its place.
    pub fn replace_with_scratch(&mut self, path: &Path) {
        self.cover(path, Rule::Scratch);
    }

    /// Lets `path` be written.
    pub fn write(&mut self, path: &Path) {
        if let Some(real) = self.follow(path) {
            self.paths.insert(real, Rule::Write);
        }
    }

    /// Shows `folder` at `path`, to be written. The two may differ only where there are mounts.
    pub fn write_private(&mut self, path: &Path, folder: &Path) {
        if let Some(real) = self.follow(path) {
            self.paths.insert(real, Rule::Private(folder.into()));
        }
    }

    /// Shows `folder` at `path`, to be read. It takes mounts, and `folder` needs a place for each rule inside `path`.
    pub fn read_substitute(&mut self, path: &Path, folder: &Path) {
        if let Some(real) = self.follow(path) {
            self.paths.insert(real, Rule::Substitute(folder.into()));
        }
    }

    /// Brings `path` into sight, unless it is.
    pub fn read(&mut self, path: &Path) {
        if let Some(real) = self.follow(path)
            && !self.shows(&real)
        {
            self.paths.insert(real, Rule::Read);
        }
    }

    /// Keeps `path` from being written, if it lies in a writable folder. Landlock cannot: see [`super::Guarded`].
    pub fn protect(&mut self, path: &Path) {
        let Ok(real) = path.canonicalize() else { return };
        if self.rule_for(&real) != Some(&Rule::Write) {
            return;
        }
        // A mount point cannot be renamed, so no other folder can take the place of one on the way.
        let between: Vec<_> = real.ancestors().take_while(|folder| !self.paths.contains_key(*folder)).collect();
        self.paths.extend(between.into_iter().map(|folder| (folder.to_owned(), Rule::Write)));
        self.paths.insert(real, Rule::Read);
    }

    /// Whether what is at the real path `path` can be read.
    pub fn shows(&self, path: &Path) -> bool {
        matches!(self.rule_for(path), None | Some(Rule::Read | Rule::Write))
    }

    /// Whether a writable folder holds `path`, protected or not.
    pub fn lies_in_writable_folder(&self, path: &Path) -> bool {
        let real = path.ancestors().skip(1).find_map(|folder| folder.canonicalize().ok()).unwrap_or_default();
        real.ancestors().any(|folder| self.paths.get(folder) == Some(&Rule::Write))
    }

    /// The rule that holds at the real path `path`.
    pub(super) fn rule_for(&self, path: &Path) -> Option<&Rule> {
        path.ancestors().find_map(|folder| self.paths.get(folder))
    }

    /// The rule that holds in the folder above `path`.
    pub(super) fn rule_around(&self, path: &Path) -> Option<&Rule> {
        self.rule_for(path.parent()?)
    }

    fn cover(&mut self, path: &Path, rule: Rule) {
        // A user without a home of their own often has `/` for one.
        if let Some(real) = self.follow(path).filter(|real| real.parent().is_some()) {
            self.paths.insert(real, rule);
        }
    }

    /// The real path of `path`, if it exists. Notes the symlinks on the way, which a hidden folder would lack.
    fn follow(&mut self, path: &Path) -> Option<PathBuf> {
        let mut links = Vec::new();
        let real = resolve(PathBuf::new(), &std::path::absolute(path).ok()?, &mut links)?;
        self.links.extend(links);
        Some(real)
    }
}

/// Where `path` leads from the real folder `real`. Adds each symlink on the way to `links`.
fn resolve(mut real: PathBuf, path: &Path, links: &mut Vec<(PathBuf, PathBuf)>) -> Option<PathBuf> {
    for component in path.components() {
        match component {
            Component::CurDir => {}
            Component::ParentDir => _ = real.pop(),
            Component::RootDir | Component::Prefix(_) => real.push(component),
            Component::Normal(name) => {
                let next = real.join(name);
                if !next.symlink_metadata().ok()?.is_symlink() {
                    real = next;
                    continue;
                }
                let target = fs::read_link(&next).ok().filter(|_| links.len() < MAX_LINKS)?;
                links.push((next, target.clone()));
                real = resolve(real, &target, links)?;
            }
        }
    }
    Some(real)
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::symlink;

    use super::*;

    #[test]
    fn the_nearest_rule_holds_and_the_links_to_a_path_are_kept() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        for folder in ["node/20/bin", "work/.orbit", "work/store"] {
            fs::create_dir_all(home.join(folder)).unwrap();
        }
        fs::write(home.join("work/.orbit/config.toml"), "").unwrap();
        symlink("../node/20", home.join("node/current")).unwrap();
        symlink("loop", home.join("loop")).unwrap();

        let mut rules = FileRules::default();
        rules.hide(&home);
        rules.hide(&home.join("work/store"));
        rules.write(&home.join("work"));
        for path in ["node/current/bin", "work/.orbit", "missing", "loop"] {
            rules.read(&home.join(path));
        }
        rules.protect(&home.join("work/.orbit/config.toml"));
        rules.protect(&home.join("node"));

        let found: Vec<_> = rules
            .paths
            .iter()
            .map(|(path, rule)| (path.strip_prefix(&home).unwrap().to_str().unwrap(), rule))
            .collect();
        let expected = [
            ("", &Rule::Hidden),
            ("node/20/bin", &Rule::Read),
            ("work", &Rule::Write),
            ("work/.orbit", &Rule::Write),
            ("work/.orbit/config.toml", &Rule::Read),
            ("work/store", &Rule::Hidden),
        ];
        assert_eq!(found, expected);
        assert_eq!(rules.links, [(home.join("node/current"), "../node/20".into())].into());
    }
}
