//! A GGUF in several files, the first of which stands for all.

use std::path::Path;

use anyhow::{Context, Result, ensure};

use super::{Content, Model};
use crate::checkpoint::container::Container;
use crate::checkpoint::container::gguf::{SPLIT, split_name};
use crate::checkpoint::container::safetensors::check_names;
use crate::checkpoint::findings::Kind;
use crate::checkpoint::input::Input;
use crate::checkpoint::place::InFile;
use crate::checkpoint::text::shown_path;

impl Model {
    /// Reads the rest of the set, if the file at `path` starts one.
    pub(super) fn add_splits(&mut self, path: &Path) -> Result<()> {
        let place_of = |content: &Content| match content {
            Content::Gguf(header) => {
                Some((header.endian, SPLIT.map(|key| header.metadata.number(key))))
            }
            _ => None,
        };
        let Some((endian, [index, Some(count @ 2..), tensors])) = place_of(&self.files[0].content)
        else {
            return Ok(());
        };
        let (first, name) =
            (self.files[0].context(), path.file_name().unwrap_or_default().to_string_lossy());
        let end = split_name("", 0, count);
        let stem = name.strip_suffix(&end).filter(|_| index == Some(0)).with_context(|| {
            format!("{first}: it is one of a set of {count} files; give the first, whose name must end in {end}")
        })?;
        for index in 1..count {
            let path = path.with_file_name(split_name(stem, index, count));
            let name = shown_path(&path);
            ensure!(
                path.exists(),
                Kind::MissingShard.because(format!("{first}: its part {name} is missing"))
            );
            let file = Input::new(&path).and_then(|input| {
                self.read_weights(input, Container::Gguf, name.clone(), Path::new(""))
            });
            let file = file.with_context(|| InFile(name.clone()))?;
            ensure!(
                place_of(&file.content) == Some((endian, [Some(index), Some(count), tensors])),
                "{name}: its header does not give it this place in the set of {first}"
            );
            self.files.push(file);
        }
        let found = self.tensors.len() as u64;
        ensure!(
            tensors.is_none_or(|stated| stated == found),
            "{first}: its set has {found} tensors, which is not the number that it states"
        );
        check_names(&self.tensors).context(first)
    }
}
