//! Which tensor of one model is which of another.

use std::collections::HashMap;
use std::path::Path;

use super::compared::Compared;
use crate::checkpoint::model::{File, Model};

pub(crate) struct Pairs<'a> {
    pub(crate) both: Vec<[Compared<'a>; 2]>,
    pub(crate) only_in_a: Vec<Compared<'a>>,
    pub(crate) only_in_b: Vec<Compared<'a>>,
}

impl<'a> Pairs<'a> {
    /// Tensors pair up by name within each subfolder. Where a name stands twice there, as in
    /// `model.safetensors` and `model.fp16.safetensors`, the files' names decide.
    pub(crate) fn find([a, b]: [&'a Model; 2], mut left: [Vec<Compared<'a>>; 2]) -> Self {
        let mut both = Vec::new();
        // An array with no name is the one tensor of any other file.
        if let ([in_a], [in_b], false) =
            (&left[0][..], &left[1][..], a.has_names() && b.has_names())
        {
            return Self {
                both: vec![[*in_a, *in_b]],
                only_in_a: Vec::new(),
                only_in_b: Vec::new(),
            };
        }
        let tiebreaks: [fn(&File) -> String; 4] = [
            |_| String::new(),
            |file| file.own_name().into(),
            |file| file.without_shard_number().0,
            // A conversion may have renamed the one file that is left.
            |_| String::new(),
        ];
        for tiebreak in tiebreaks {
            let tiebreaks = [a, b].map(|model| Vec::from_iter(model.files.iter().map(tiebreak)));
            let key = |side: usize, Compared { tensor, .. }: Compared<'a>| {
                let folder: &Path = [a, b][side].network_of(tensor);
                (folder, &*tiebreaks[side][tensor.bytes.file], tensor.name.as_deref())
            };
            // How many tensors of each side have a key, and the last of B's.
            let mut found = HashMap::<_, ([u32; 2], Compared<'a>)>::new();
            for (side, tensors) in left.iter().enumerate() {
                for &tensor in tensors {
                    let (counts, last) = found.entry(key(side, tensor)).or_insert(([0; 2], tensor));
                    counts[side] += 1;
                    *last = tensor;
                }
            }
            for (side, tensors) in left.iter_mut().enumerate() {
                tensors.retain(|&tensor| {
                    let (counts, in_b) = found[&key(side, tensor)];
                    if side == 0 && counts == [1, 1] {
                        both.push([tensor, in_b]);
                    }
                    counts != [1, 1]
                });
            }
        }
        let [only_in_a, only_in_b] =
            left.map(|left| left.into_iter().filter(|compared| !compared.is_leftover).collect());
        Self { both, only_in_a, only_in_b }
    }
}
