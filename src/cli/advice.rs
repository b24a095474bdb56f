//! Findings as the command tells them: the way on names flags, where the library's names options.

use crate::checkpoint::findings::{self, Cure, Finding, Kind, Patterns};

const FOR_SERVER: &str = "--for-server writes it for vLLM and SGLang alone";

pub(super) fn explain(error: &anyhow::Error) -> String {
    findings::explain(error, word)
}

/// The sentence with only those ways on that spare the values.
pub(super) fn with_cure(Finding { kind, cause }: &Finding) -> String {
    let (Kind::Overflowed(cure) | Kind::Vanished(cure) | Kind::OverflowsInLoader(cure)) = *kind
    else {
        return cause.clone();
    };
    match cure {
        Cure { wider: Some(wider), can_keep: true } => {
            format!("{cause}; use --to {wider}, or --keep them")
        }
        Cure { wider: Some(wider), can_keep: false } => format!("{cause}; use --to {wider}"),
        Cure { wider: None, can_keep: true } => format!("{cause}; --keep them"),
        Cure { wider: None, can_keep: false } => cause.clone(),
    }
}

pub(super) fn word(finding @ Finding { kind, cause }: &Finding) -> String {
    let way_on = match *kind {
        Kind::Changed => {
            return format!("{cause} during the run; try again once nothing writes it");
        }
        Kind::ForbiddenBlock => return format!("--block means {cause}"),
        Kind::IgnoredBlock => return format!("--block is ignored: {cause}"),
        Kind::Uncut => return format!("--max-shard-size {cause}"),
        Kind::MustChange => return format!("--keep-file names it, but {cause}"),
        Kind::Unmatched(Patterns::Exclude) => return format!("--exclude {cause}"),
        Kind::Unmatched(Patterns::Include) => return format!("--include {cause}"),
        Kind::Unmatched(Patterns::Keep) => return format!("--keep {cause}"),
        Kind::Unmatched(Patterns::KeepFile) => return format!("--keep-file {cause}"),
        Kind::Unmatched(Patterns::Key) => return format!("--key {cause}"),
        Kind::Unmatched(Patterns::Only) => return format!("--only {cause}"),
        Kind::Unmatched(Patterns::TensorType) => return format!("--tensor-type {cause}"),
        Kind::OtherFormat { format, as_raw } => {
            let other = format.map(|format| format!("; say --format {format}")).unwrap_or_default();
            let raw = if as_raw { ". If it is raw data after all, say --format raw" } else { "" };
            return format!("{cause}{other}{raw}");
        }
        Kind::Unreadable | Kind::Unloadable | Kind::ClippedMask | Kind::Remark => {
            return cause.clone();
        }
        Kind::OutOfMemory => "fewer --threads need less",
        Kind::UnknownBlock => "say which, such as --block 128x128",
        Kind::AmbiguousBlock => "say which with --block",
        Kind::UnknownType => "if they are bf16 or an 8-bit float, say which, such as --from bf16",
        Kind::UnknownKey => "say which with --key, or --key '' for all",
        Kind::OtherEntry => "if another entry holds the weights, name it with --key",
        Kind::SecondCopy => "if this file is a second copy of the model, --exclude it",
        Kind::OtherModels => "--exclude those of other models",
        Kind::NameClash => "--exclude one of the two",
        Kind::ForeignLink => "--exclude it, or put a copy in its place",
        Kind::NotFinite => "--keep leaves it unquantised",
        Kind::OverflowsWhenLoaded => "leave out --to, or name a type with more range",
        Kind::MissingShard => "fetch the model again",
        Kind::DoubtfulLayout => "--assume-layout reads it as the usual layout",
        Kind::Overflowed(_) => {
            "--saturate clips such values, and --allow-overflow writes them as they round"
        }
        Kind::InfiniteScale | Kind::Vanished(_) | Kind::OverflowsInLoader(_) => {
            "--allow-overflow writes them all the same"
        }
        Kind::OnlyForServers { instead: Some(scheme) } => {
            &format!("use --scheme {scheme}, or {FOR_SERVER}")
        }
        Kind::OnlyForServers { instead: None } => FOR_SERVER,
    };
    format!("{}; {way_on}", with_cure(finding))
}
