//! `lanecast diff`.

use anyhow::{Result, bail, ensure};
use serde::Serialize;

use crate::checkpoint::findings::{Finding, Kind};
use crate::checkpoint::input::is_standard_stream;
use crate::checkpoint::measure::compared::compared;
use crate::checkpoint::measure::distance::{Comparer, Distance};
use crate::checkpoint::measure::pairs::Pairs;
use crate::checkpoint::model::{Content, Model};
use crate::checkpoint::opened::{Need, Opened};
use crate::checkpoint::reader::Reader;
use crate::checkpoint::tensor::Tensor;
use crate::checkpoint::text::{counted, shorten};
use crate::cli::advice::explain;
use crate::cli::args::{DiffArgs, Usage};
use crate::cli::input::{check_typed, read_model};
use crate::cli::terminal::{number, print, print_json, print_table, progress, warn};

/// How many tensors each list in the text shows.
const SHOWN: usize = 10;

// The serialised names are promised to scripts: never change one.

#[derive(Serialize)]
struct DiffJson<'a> {
    only_in_a: Vec<Option<&'a str>>,
    only_in_b: Vec<Option<&'a str>>,
    other_shape: &'a [OtherShape<'a>],
    tensors: &'a [DiffRow<'a>],
    warnings: &'a [String],
}

#[derive(Serialize)]
struct OtherShape<'a> {
    name: Option<&'a str>,
    shape_in_a: Option<&'a [u64]>,
    shape_in_b: Option<&'a [u64]>,
}

#[derive(Serialize)]
struct DiffRow<'a> {
    name: Option<&'a str>,
    file_in_a: &'a str,
    file_in_b: &'a str,
    #[serde(flatten)]
    distance: Distance,
    #[serde(skip)]
    tensor: &'a Tensor,
}

pub(crate) fn run(args: &DiffArgs) -> Result<()> {
    let sides = args.inputs()?;
    let both_piped = sides.iter().all(|side| is_standard_stream(&side.path));
    Usage::refuse([(both_piped, "only one of A and B can be standard input")])?;
    let (a, b) = (read_model(&sides[0], &[])?, read_model(&sides[1], &[])?);
    check_typed(&a).and_then(|()| check_typed(&b))?;
    let open =
        |model| Opened::new(model, Need::AnyValues, args.layout.block, args.layout.for_looking());
    let sides = [open(a)?, open(b)?];
    let warnings = warn(&findings_of_both(&sides));
    let [Opened { model: a, found: roles_a, .. }, Opened { model: b, found: roles_b, .. }] = sides;

    let Pairs { mut both, only_in_a, only_in_b } =
        Pairs::find([&a, &b], [compared(&a, &roles_a), compared(&b, &roles_b)]);
    // A stream gives its tensors in one order only.
    let leader = usize::from(b.len().is_none());
    both.sort_by_key(|pair| pair[leader].tensor.bytes.position());
    let total = both.iter().flatten().map(|compared| compared.tensor.bytes.len).sum();
    let bar = progress(total, args.quiet)?;
    let advance = |bytes| bar.inc(bytes);
    let mut comparer =
        Comparer::new([&a, &b].map(|model| Reader::new(model).with_progress(&advance)));
    let (mut rows, mut other_shape) = (Vec::new(), Vec::new());
    for pair in both {
        let [tensor, in_b] = pair.map(|compared| compared.tensor);
        let (name, [shape_in_a, shape_in_b]) =
            (tensor.name.as_deref(), [tensor, in_b].map(|tensor| tensor.shape.as_deref()));
        let mut distance = None;
        // Raw data has no shape, and fits any with as many values.
        if shape_in_a.zip(shape_in_b).is_none_or(|(a, b)| a == b) {
            check_same_order(&a, &b, shape_in_a.and(shape_in_b))?;
            distance = comparer.measure(pair)?;
        }
        let (file_in_a, file_in_b) = (&*a.file_of(tensor).name, &*b.file_of(in_b).name);
        match distance {
            Some(distance) => rows.push(DiffRow { name, file_in_a, file_in_b, distance, tensor }),
            None => other_shape.push(OtherShape { name, shape_in_a, shape_in_b }),
        }
    }
    comparer.finish()?;
    bar.finish_and_clear();
    rows.sort_by(|x, y| y.distance.relative_rms_error.total_cmp(&x.distance.relative_rms_error));

    if args.json {
        let [only_in_a, only_in_b] = [&only_in_a, &only_in_b]
            .map(|tensors| tensors.iter().map(|only| only.tensor.name.as_deref()).collect());
        print_json(&DiffJson {
            only_in_a,
            only_in_b,
            other_shape: &other_shape,
            tensors: &rows,
            warnings: &warnings,
        })?;
    } else if !args.quiet {
        print_errors(&a, &rows)?;
        print_list("only in A", only_in_a.iter().map(|only| label(&a, only.tensor)))?;
        print_list("only in B", only_in_b.iter().map(|only| label(&b, only.tensor)))?;
        print_list("another shape", other_shape.iter().map(OtherShape::describe))?;
    }

    let (in_a, in_b, shapes) = (only_in_a.len(), only_in_b.len(), other_shape.len());
    if in_a + in_b + shapes > 0 {
        bail!(
            "names or shapes differ: {in_a} only in A, {in_b} only in B, {shapes} in another shape"
        );
    }
    let limit = args.tolerance.unwrap_or(f64::INFINITY);
    let over = rows.partition_point(|row| row.distance.relative_rms_error > limit);
    ensure!(over == 0, "the relative error exceeds {limit} in {}", counted(over, "tensor"));
    Ok(())
}

fn findings_of_both([a, b]: &[Opened; 2]) -> Vec<Finding> {
    // An argument that fits one side only is ordinary: that is what `convert --exclude` leaves.
    let is_of_an_argument =
        |finding: &&Finding| matches!(finding.kind, Kind::Unmatched(_) | Kind::IgnoredBlock);
    let shared =
        a.findings.iter().filter(is_of_an_argument).filter(|finding| b.findings.contains(finding));
    let own = a.findings.iter().chain(&b.findings).filter(|finding| !is_of_an_argument(finding));
    let refusals = a.refusal.iter().chain(&b.refusal).map(|refusal| {
        Kind::Remark.because(format!(
            "the stored values are compared, with no scales applied: {}",
            explain(refusal)
        ))
    });
    shared.chain(own).cloned().chain(refusals).collect()
}

fn check_same_order(a: &Model, b: &Model, shape: Option<&[u64]>) -> Result<()> {
    let is_fortran = |model: &Model| matches!(&model.files[0].content, Content::Npy(header) if header.fortran_order);
    let has_order = |shape: &[u64]| {
        !shape.contains(&0) && shape.iter().filter(|&&extent| extent > 1).count() > 1
    };
    ensure!(
        is_fortran(a) == is_fortran(b) || !shape.is_some_and(has_order),
        "{} is in Fortran order and the other array in C order; save it through np.ascontiguousarray",
        if is_fortran(a) { a } else { b }.files[0].name
    );
    Ok(())
}

impl OtherShape<'_> {
    fn describe(&self) -> String {
        match self.shape_in_a.zip(self.shape_in_b) {
            Some((a, b)) => {
                format!("{}: {a:?} in A, {b:?} in B", shorten(self.name.unwrap_or("the array")))
            }
            None => "the numbers of values differ".into(),
        }
    }
}

fn label(model: &Model, tensor: &Tensor) -> String {
    match model.folders {
        Some(_) => format!("{}: {}", model.file_of(tensor).name, tensor.label()),
        None => tensor.label().into(),
    }
}

/// `rows` have the worst first.
fn print_errors(a: &Model, rows: &[DiffRow<'_>]) -> Result<()> {
    let differing = rows.iter().filter(|row| row.distance.max_abs_error > 0.0);
    let count = differing.clone().count();
    print(format_args!("{} compared, {count} with other values", counted(rows.len(), "tensor")))?;
    let cells = differing.take(SHOWN).map(|DiffRow { distance, tensor, .. }| {
        [number(distance.relative_rms_error), number(distance.max_abs_error), label(a, tensor)]
    });
    if count == 0 {
        Ok(())
    } else {
        print_table(&["relative RMS", "max abs", "worst tensors"], cells)
    }
}

fn print_list(title: &str, lines: impl ExactSizeIterator<Item = String>) -> Result<()> {
    let more = lines.len().saturating_sub(SHOWN);
    let lines = lines.take(SHOWN).chain((more > 0).then(|| format!("and {more} more")));
    lines.into_iter().try_for_each(|line| print(format_args!("{title}: {line}")))
}
