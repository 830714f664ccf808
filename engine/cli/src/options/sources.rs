//! Turns variables and the configuration file into flags, so that an option is
//! declared once and its value is parsed in one way.

use std::collections::HashMap;
use std::env::{self, VarError};
use std::ffi::OsString;
use std::fs;
use std::io::ErrorKind;
use std::path::PathBuf;

use clap::parser::ValueSource;
use clap::{Arg, ArgAction, ArgMatches, Command};
use toml::{Table, Value};

use crate::failure::{Explain, Failure, Result};

pub(super) const TOKEN_VARIABLE: &str = "NEARSIDE_TOKEN";

/// These say what to do in one run, and are not settings.
const FLAGS_ONLY: [&str; 5] = ["command", "config", "file", "help", "version"];

/// Before a catalog's name, two more underscores and an option.
const CATALOG_VARIABLES: &str = "NEARSIDE_ICEBERG__";

/// A bucket's URL or a catalog's name, and one of its keys with its value.
type Setting = (String, String, String);

/// The settings of single buckets and Iceberg catalogs. These may be secrets, so they have no flag.
#[derive(Clone, Default)]
pub(crate) struct Secrets {
    pub(super) stores: Vec<Setting>,
    /// The file's, and then those of the variables.
    catalogs: Vec<Setting>,
    /// The configuration file, if it has any.
    pub(crate) file: Option<PathBuf>,
}

impl Secrets {
    pub(super) fn of_catalog(&self, name: &str) -> Vec<(&str, &str)> {
        // A variable's name has capitals, and no hyphens.
        let folded = |name: &str| name.to_uppercase().replace('-', "_");
        let own = self
            .catalogs
            .iter()
            .filter(|(of, ..)| folded(of) == folded(name));
        own.map(|(_, key, value)| (key.as_str(), value.as_str()))
            .collect()
    }
}

/// The flags that stand for the options which are set, but not in `given`, and the settings without a flag.
pub(super) fn unflagged(root: &Command, given: &ArgMatches) -> Result<(Vec<OsString>, Secrets)> {
    let subcommand = given
        .subcommand()
        .and_then(|(name, given)| Some((root.find_subcommand(name)?, given)));
    let (command, given) = subcommand.unwrap_or((root, given));
    let mut file = ConfigFile::load(given.get_one("config"), root)?;
    if variable(TOKEN_VARIABLE)?.is_some() {
        file.values.remove("token-file");
    }

    let mut flags = Vec::new();
    for (name, option) in settings(command) {
        if given.value_source(option.get_id().as_str()) == Some(ValueSource::CommandLine) {
            continue;
        }
        let is_list = matches!(option.get_action(), ArgAction::Append);
        let variable_name = format!("NEARSIDE_{}", name.to_uppercase().replace('-', "_"));
        let (source, values) = match (variable(&variable_name)?, file.values.remove(name)) {
            (Some(list), _) if is_list => {
                (variable_name, list.split(',').map(str::to_owned).collect())
            }
            (Some(value), _) => (variable_name, vec![value]),
            (None, Some(value)) => {
                let source = format!("{name} in {}", file.path.display());
                let values = texts(value, is_list).context(&source)?;
                (source, values)
            }
            (None, None) => continue,
        };
        for value in values {
            let flag = format!("--{name}={value}");
            check(option, &flag).context(&source)?;
            flags.push(flag.into());
        }
    }
    let secrets = Secrets {
        file: (!file.stores.is_empty() || !file.catalogs.is_empty()).then_some(file.path),
        stores: file.stores,
        catalogs: [file.catalogs, catalog_variables()?].concat(),
    };
    Ok((flags, secrets))
}

fn catalog_variables() -> Result<Vec<Setting>> {
    let mut settings = vec![];
    for name in env::vars_os().filter_map(|(name, _)| name.into_string().ok()) {
        let Some(rest) = name.strip_prefix(CATALOG_VARIABLES) else {
            continue;
        };
        let (catalog, option) = rest.rsplit_once("__").ok_or_else(|| {
            Failure::new(format!(
                "{name} is not of the form {CATALOG_VARIABLES}NAME__OPTION"
            ))
        })?;
        if let Some(value) = variable(&name)? {
            settings.push((catalog.to_owned(), option.to_owned(), value));
        }
    }
    Ok(settings)
}

/// The value of a variable. An empty one counts as unset.
pub(crate) fn variable(name: &str) -> Result<Option<String>> {
    match env::var(name) {
        Ok(value) => Ok(Some(value).filter(|value| !value.is_empty())),
        Err(VarError::NotPresent) => Ok(None),
        Err(VarError::NotUnicode(_)) => Err(Failure::new(format!("{name} is not UTF-8"))),
    }
}

fn settings(command: &Command) -> impl Iterator<Item = (&str, &Arg)> {
    let named = command
        .get_arguments()
        .filter_map(|option| Some((option.get_long()?, option)));
    named.filter(|(name, _)| !FLAGS_ONLY.contains(name))
}

/// Parses one flag alone, so that a wrong value is blamed on its source.
fn check(option: &Arg, flag: &str) -> Result<(), String> {
    let alone = Command::new("nearside")
        .no_binary_name(true)
        .arg(option.clone());
    alone
        .try_get_matches_from([flag])
        .map(drop)
        .map_err(|error| {
            let message = error.to_string();
            let lines: Vec<_> = message
                .lines()
                .take_while(|line| !line.is_empty())
                .map(str::trim)
                .collect();
            lines.join(" ").trim_start_matches("error: ").to_owned()
        })
}

fn texts(value: Value, is_list: bool) -> Result<Vec<String>, String> {
    let text = |value| match value {
        Value::String(text) => Ok(text),
        Value::Integer(number) => Ok(number.to_string()),
        Value::Float(number) => Ok(number.to_string()),
        Value::Boolean(switch) => Ok(switch.to_string()),
        other => Err(format!(
            "expected one value, found this {}",
            other.type_str()
        )),
    };
    match value {
        Value::Array(values) if is_list => values.into_iter().map(text).collect(),
        value => Ok(vec![text(value)?]),
    }
}

#[derive(Default)]
struct ConfigFile {
    path: PathBuf,
    values: HashMap<String, Value>,
    stores: Vec<Setting>,
    catalogs: Vec<Setting>,
}

fn table_settings(tables: Value, example: &str) -> Result<Vec<Setting>, String> {
    let table = |value| match value {
        Value::Table(table) => Ok(table),
        _ => Err(format!("expected tables such as [{example}]")),
    };
    let mut settings = vec![];
    for (name, keys) in table(tables)? {
        for (key, value) in table(keys)? {
            settings.push((name.clone(), key, texts(value, false)?.concat()));
        }
    }
    Ok(settings)
}

/// Takes the options out of tables such as `[iceberg.lake]`, and leaves their URLs as the option's list.
fn take_catalogs(file: &mut Table) -> Result<Vec<Setting>, String> {
    let Some(tables) = file.get_mut("iceberg").filter(|value| value.is_table()) else {
        return Ok(vec![]);
    };
    let settings = table_settings(tables.clone(), "iceberg.lake")?.into_iter();
    let (urls, options): (Vec<_>, Vec<_>) = settings.partition(|(_, key, _)| key == "url");
    let flags = urls
        .iter()
        .map(|(name, _, url)| Value::String(format!("{name}={url}")));
    *tables = Value::Array(flags.collect());
    Ok(options)
}

impl ConfigFile {
    /// One file serves every role, so a key is known if any role takes it.
    fn load(flag: Option<&PathBuf>, root: &Command) -> Result<Self> {
        let named = flag
            .cloned()
            .or(variable("NEARSIDE_CONFIG")?.map(PathBuf::from));
        let default = || Some(dirs::config_dir()?.join("nearside").join("config.toml"));
        let Some(path) = named.clone().or_else(default) else {
            return Ok(Self::default());
        };
        let text = match fs::read_to_string(&path) {
            Err(error)
                if named.is_none()
                    && matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) =>
            {
                return Ok(Self::default());
            }
            text => text.context(format_args!("cannot read {}", path.display()))?,
        };
        let mut table: Table = text.parse().map_err(|error: toml::de::Error| {
            let offset = error.span().map_or(0, |span| span.start);
            let line = 1 + text
                .bytes()
                .take(offset)
                .filter(|&byte| byte == b'\n')
                .count();
            Failure::new(format!(
                "{}, line {line}: {}",
                path.display(),
                error.message()
            ))
        })?;

        let catalogs = take_catalogs(&mut table);
        let catalogs = catalogs.context(format_args!("iceberg in {}", path.display()))?;
        let stores = table.remove("stores");
        let stores = stores.map_or(Ok(vec![]), |it| table_settings(it, "stores.\"s3://sales\""));
        let stores = stores.context(format_args!("stores in {}", path.display()))?;
        let mut values = HashMap::new();
        for (key, value) in table {
            let name = key.replace('_', "-");
            let mut known = root.get_subcommands().chain([root]).flat_map(settings);
            if !known.any(|(known, _)| known == name) {
                return Err(Failure::new(format!(
                    "unknown key {key:?} in {}",
                    path.display()
                )));
            }
            if values.insert(name, value).is_some() {
                return Err(Failure::new(format!(
                    "{key:?} is set twice in {}",
                    path.display()
                )));
            }
        }
        Ok(Self {
            path,
            values,
            stores,
            catalogs,
        })
    }
}
