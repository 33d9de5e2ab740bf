//! A disk that forgets, in a power cut, any part of what was not synced.

use crate::node::{self, Access, Disk};
use std::{
    collections::BTreeMap,
    io,
    ops::Bound,
    path::{Path, PathBuf},
    rc::Rc,
};

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
enum Entry {
    File { content: Rc<[u8]>, synced: bool },
    Folder,
    Link(PathBuf),
}

#[derive(Clone, Debug, Default, Hash)]
pub struct ModelDisk {
    entries: BTreeMap<Rc<str>, Entry>,
    /// What each path held when its folder was last synced, where that differs.
    unsynced: BTreeMap<Rc<str>, Option<Entry>>,
    /// The process dies, or the disk fails, after this many more changes.
    pub fuse: Option<u32>,
}

fn text(path: &Path) -> &str {
    path.to_str().unwrap()
}

fn folder_of(path: &str) -> &str {
    path.rsplit_once('/').unwrap().0
}

impl ModelDisk {
    pub fn with_folders(folders: [&str; 2]) -> Self {
        Self { entries: folders.map(|folder| (folder.into(), Entry::Folder)).into(), ..Self::default() }
    }

    pub fn file(&self, path: &str) -> Option<&Rc<[u8]>> {
        if let Some(Entry::File { content, .. }) = self.entries.get(path) { Some(content) } else { None }
    }

    pub fn link_target(&self, path: &str) -> Option<&Path> {
        if let Some(Entry::Link(target)) = self.entries.get(path) { Some(target) } else { None }
    }

    /// The file that a program would find, through any links.
    pub fn through_links(&self, path: &str) -> Option<&Rc<[u8]>> {
        self.file(path).or_else(|| self.file(&self.resolve(path)))
    }

    fn resolve(&self, path: &str) -> String {
        let mut reached = String::new();
        for part in path.split('/').filter(|part| !part.is_empty()) {
            let next = if part == ".." { folder_of(&reached).into() } else { format!("{reached}/{part}") };
            reached = match self.link_target(&next) {
                Some(target) => self.resolve(text(&Path::new(&reached).join(target))),
                None => next,
            };
        }
        reached
    }

    pub fn at(&self, path: &str) -> Option<node::Entry> {
        Some(match self.entries.get(path)? {
            Entry::File { content, .. } => node::Entry::File(content.to_vec()),
            Entry::Link(target) => node::Entry::Link(target.clone()),
            Entry::Folder => node::Entry::Other,
        })
    }

    /// A person's link, or with no target, a folder.
    pub fn put_something_else(&mut self, path: &str, target: Option<&str>) {
        self.entries.insert(path.into(), target.map_or(Entry::Folder, |target| Entry::Link(target.into())));
        self.unsynced.remove(path);
    }

    /// A person's edit, which is durable at once.
    pub fn edit(&mut self, path: &str, content: Option<&[u8]>) {
        self.set(path, content.map(|content| Entry::File { content: content.into(), synced: true }));
        self.unsynced.remove(path);
    }

    /// Each bit of `luck` decides whether one unsynced change reached the disk.
    pub fn cut_power(&mut self, luck: u64) {
        for (bit, (path, old)) in std::mem::take(&mut self.unsynced).into_iter().enumerate() {
            if luck >> (bit % 64) & 1 == 0 {
                self.put(path, old);
            }
        }
        for (path, entry) in self.entries.clone() {
            if path.matches('/').count() > 4 && !self.entries.contains_key(folder_of(&path)) {
                self.entries.remove(&path);
            } else if matches!(entry, Entry::File { synced: false, .. }) {
                self.entries.insert(path, Entry::File { content: Rc::default(), synced: true });
            }
        }
    }

    fn put(&mut self, path: Rc<str>, entry: Option<Entry>) -> Option<Entry> {
        match entry {
            Some(entry) => self.entries.insert(path, entry),
            None => self.entries.remove(&path),
        }
    }

    fn set(&mut self, path: &str, entry: Option<Entry>) {
        let path: Rc<str> = path.into();
        let old = self.put(path.clone(), entry);
        self.unsynced.entry(path).or_insert(old);
    }

    fn burn(&mut self) -> io::Result<()> {
        match &mut self.fuse {
            Some(0) => return Err(io::Error::other("no space left on device")),
            Some(left) => *left -= 1,
            None => {}
        }
        Ok(())
    }

    fn add(&mut self, path: &Path, entry: Entry) -> io::Result<()> {
        self.burn()?;
        assert_eq!(self.entries.get(folder_of(text(path))), Some(&Entry::Folder), "{path:?} has no folder");
        assert!(!self.entries.contains_key(text(path)), "{path:?} exists");
        self.set(text(path), Some(entry));
        Ok(())
    }

    pub fn below(&self, folder: &str) -> Vec<Rc<str>> {
        let after = self.entries.range::<str, _>((Bound::Excluded(folder), Bound::Unbounded)).map(|(path, _)| path);
        after
            .take_while(|path| path.starts_with(folder))
            .filter(|path| path[folder.len()..].starts_with('/'))
            .cloned()
            .collect()
    }
}

impl Disk for ModelDisk {
    fn read(&mut self, path: &Path) -> io::Result<Option<Vec<u8>>> {
        Ok(self.through_links(text(path)).map(|content| content.to_vec()))
    }

    fn list(&mut self, folder: &Path) -> io::Result<Vec<PathBuf>> {
        let names = self.below(text(folder));
        Ok(names
            .iter()
            .map(|path| &path[text(folder).len() + 1..])
            .filter(|name| !name.contains('/'))
            .map(PathBuf::from)
            .collect())
    }

    fn entry(&mut self, path: &Path) -> io::Result<Option<node::Entry>> {
        Ok(self.at(text(path)))
    }

    fn await_holder(&mut self, _: &Path) -> io::Result<bool> {
        Ok(self.burn().is_ok())
    }

    fn create(&mut self, path: &Path, content: &[u8], _: Access) -> io::Result<()> {
        self.add(path, Entry::File { content: content.into(), synced: false })
    }

    fn make_folder(&mut self, path: &Path, _: Access) -> io::Result<()> {
        if self.entries.contains_key(text(path)) { Ok(()) } else { self.add(path, Entry::Folder) }
    }

    fn link(&mut self, path: &Path, target: &Path) -> io::Result<()> {
        self.add(path, Entry::Link(target.into()))
    }

    fn rename(&mut self, from: &Path, to: &Path) -> io::Result<()> {
        self.burn()?;
        let entry = self.entries[text(from)].clone();
        self.set(text(from), None);
        self.set(text(to), Some(entry));
        Ok(())
    }

    fn remove(&mut self, path: &Path) -> io::Result<()> {
        if self.entries.contains_key(text(path)) {
            for path in self.below(text(path)).iter().rev().map(AsRef::as_ref).chain([text(path)]) {
                self.burn()?;
                self.set(path, None);
            }
        }
        Ok(())
    }

    fn sync(&mut self, path: &Path) -> io::Result<()> {
        self.burn()?;
        match self.entries.get_mut(text(path)) {
            Some(Entry::File { synced, .. }) => *synced = true,
            _ => self.unsynced.retain(|changed, _| folder_of(changed) != text(path)),
        }
        Ok(())
    }
}
