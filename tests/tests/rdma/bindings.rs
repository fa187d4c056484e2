//! Checks every size, alignment, offset and constant in the bindings against C headers.
//!
//! The facts are read from the bindings' source. `rustc` gives the value of each, and the C compiler has to agree.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs, thread};

const BINDINGS: &str = include_str!("../../../verbs-sys/src/generated.rs");

/// One number, as each language writes it.
struct Fact {
    rust: String,
    c: String,
    /// The type that it is about, if any.
    owner: String,
}

struct Record<'a> {
    keyword: &'a str,
    /// Each name, with its type.
    fields: Vec<(&'a str, &'a str)>,
}

fn records(source: &str) -> BTreeMap<&str, Record<'_>> {
    let (mut records, mut lines) = (BTreeMap::new(), source.lines());
    while let Some(line) = lines.next() {
        if let ["pub", keyword @ ("struct" | "union"), name, "{"] = line.split(' ').collect::<Vec<_>>()[..] {
            let body = lines.by_ref().take_while(|line| *line != "}");
            let fields = body.filter_map(|line| line.strip_prefix("    pub ")?.split_once(':'));
            let fields = fields.map(|(name, kind)| (name, kind.trim_matches([' ', ',']))).collect();
            records.insert(name, Record { keyword, fields });
        }
    }
    records
}

/// Adds the fields of `record`, which these paths lead to within `owner`. A type with no name in C is reached that way.
fn add_fields(facts: &mut Vec<Fact>, all: &BTreeMap<&str, Record>, owner: &str, record: &Record, paths: (&str, &str)) {
    let c_type = format!("{} {owner}", all[owner].keyword);
    for &(name, kind) in &record.fields {
        let (rust, c) = (format!("{}{name}", paths.0), format!("{}{name}", paths.1));
        let is_anonymous = name.starts_with("__bindgen_anon");
        if !is_anonymous {
            let offset = (format!("offset_of!({owner}, {rust})"), format!("__builtin_offsetof({c_type}, {c})"));
            let size = (format!("size(|it: &{owner}| &it.{rust})"), format!("sizeof((({c_type} *)0)->{c})"));
            facts.extend([offset, size].map(|(rust, c)| Fact { rust, c, owner: owner.into() }));
        }
        if let Some(inner) = all.get(kind).filter(|_| kind.contains("__bindgen_ty")) {
            let c = if is_anonymous { paths.1.into() } else { c + "." };
            add_fields(facts, all, owner, inner, (&(rust + "."), &c));
        }
    }
}

fn facts(source: &str) -> Vec<Fact> {
    let (mut facts, all) = (Vec::new(), records(source));
    let layout = |name: &str, c_type: String| {
        [("size_of", "sizeof"), ("align_of", "_Alignof")].map(|(rust, c)| Fact {
            rust: format!("{rust}::<{name}>()"),
            c: format!("{c}({c_type})"),
            owner: name.into(),
        })
    };
    let is_named_in_c = |name: &str| !name.contains("_bindgen_ty");
    for (name, record) in &all {
        if is_named_in_c(name) && !record.fields.is_empty() {
            facts.extend(layout(name, format!("{} {name}", record.keyword)));
            add_fields(&mut facts, &all, name, record, ("", ""));
        }
    }
    for line in source.lines() {
        match line.split([' ', ':']).collect::<Vec<_>>()[..] {
            ["pub", "const", name, ..] => facts.push(Fact { rust: name.into(), c: name.into(), owner: String::new() }),
            ["pub", "type", name, "=", "c_int;" | "c_uint;"] if is_named_in_c(name) => {
                facts.extend(layout(name, format!("enum {name}")));
            }
            _ => {}
        }
    }
    facts
}

/// A type with the layout of one that the bindings take from `libc`.
fn stand_in<T>(name: &str) -> String {
    format!("#[repr(C, align({}))] pub struct {name}([u8; {}]);", align_of::<T>(), size_of::<T>())
}

fn values_in_rust(source: &str, facts: &[Fact], folder: &Path) -> Vec<i64> {
    let locks =
        stand_in::<libc::pthread_mutex_t>("pthread_mutex_t") + &stand_in::<libc::pthread_cond_t>("pthread_cond_t");
    let mut program = format!(
        "#![allow(warnings)] use std::{{ffi::*, mem::*}}; {locks} {source}
        fn size<T, F>(_: fn(&T) -> &F) -> usize {{ size_of::<F>() }}
        fn main() {{ for value in unsafe {{ ["
    );
    facts.iter().for_each(|fact| writeln!(program, "{} as i64,", fact.rust).unwrap());
    fs::write(folder.join("facts.rs"), program + r#"] } { println!("{value}") } }"#).unwrap();
    assert!(Command::new("rustc").args(["--edition=2024", "facts.rs"]).current_dir(folder).status().unwrap().success());
    let printed = String::from_utf8(Command::new(folder.join("facts")).output().unwrap().stdout).unwrap();
    printed.lines().map(|line| line.parse().unwrap()).collect()
}

/// The claims that are false, and those that name something that the headers lack, by index.
fn disputed_in_c(claims: impl Iterator<Item = String>, headers: &Path, folder: &Path) -> [BTreeSet<usize>; 2] {
    let mut program = "#include <infiniband/efadv.h>\n#line 1 \"claim\"\n".to_owned();
    claims.for_each(|claim| writeln!(program, "_Static_assert({claim}, \"untrue\");").unwrap());
    fs::write(folder.join("facts.c"), program).unwrap();
    let mut compiler = Command::new("cc");
    compiler.args(["-fsyntax-only", "facts.c", "-I"]).arg(headers).env("LC_ALL", "C").current_dir(folder);
    let said = String::from_utf8(compiler.output().unwrap().stderr).unwrap();
    let mut disputed = [BTreeSet::new(), BTreeSet::new()];
    for error in said.lines().filter(|line| line.contains("error:")) {
        let line = error.strip_prefix("claim:").and_then(|rest| rest.split(':').next()?.parse::<usize>().ok());
        disputed[usize::from(!error.contains("\"untrue\""))].insert(line.expect(error) - 1);
    }
    disputed
}

struct Verdict {
    agreed: usize,
    wrong: Vec<String>,
    absent: Vec<String>,
}

fn compare(source: &str, variable: &str) -> Verdict {
    let headers = PathBuf::from(env::var_os(variable).expect(variable));
    assert!(headers.join("infiniband/efadv.h").exists(), "the compiler would fall back on the system's headers");
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(thread::current().name().unwrap());
    fs::create_dir_all(&folder).unwrap();
    let facts = facts(source);
    let values = values_in_rust(source, &facts, &folder);
    assert_eq!(values.len(), facts.len());
    let dispute = |relation: &dyn Fn(&Fact) -> &'static str| {
        let claims =
            facts.iter().zip(&values).map(|(fact, value)| format!("(long){} {} {value}", fact.c, relation(fact)));
        disputed_in_c(claims, &headers, &folder)
    };
    // A structure that has gained fields since these headers may be shorter in them, or have more reserved.
    let [unequal, absent] = dispute(&|_| "==");
    let has_grown = |fact: &Fact| absent.iter().any(|&index| facts[index].owner == fact.owner);
    let [mut wrong, _] = dispute(&|fact| if fact.rust.starts_with("size_of") && has_grown(fact) { "<=" } else { "==" });
    wrong.retain(|&index| !(has_grown(&facts[index]) && facts[index].c.ends_with("reserved)")));
    let name = |set: &BTreeSet<usize>| set.iter().map(|&index| facts[index].c.clone()).collect();
    Verdict { agreed: facts.len() - unequal.len() - absent.len(), wrong: name(&wrong), absent: name(&absent) }
}

#[test]
#[ignore = "needs rdma-core's headers: tests/run efa"]
fn all_agree_with_the_headers_that_they_were_made_from() {
    let Verdict { agreed, wrong, absent } = compare(BINDINGS, "TEST_NEW_HEADERS");
    println!("{agreed} facts agree");
    assert_eq!((wrong, absent), (vec![], vec![]));
    // So that a change in the source's format cannot hide any of it. A field gives two facts.
    let count = |start| BINDINGS.lines().filter(|line| line.starts_with(start)).count();
    assert!(agreed >= count("pub const ") + 2 * count("    pub "), "only {agreed} facts were found");
}

#[test]
#[ignore = "needs rdma-core's headers: tests/run efa"]
fn they_agree_with_older_headers_on_all_that_those_have() {
    let Verdict { agreed, wrong, absent } = compare(BINDINGS, "TEST_OLD_HEADERS");
    println!("{agreed} facts agree, and these headers lack {absent:#?}");
    assert_eq!(wrong, [""; 0]);
    assert!(absent.len() < agreed / 10, "{absent:#?}");
}

#[test]
#[ignore = "needs rdma-core's headers: tests/run efa"]
fn a_wrong_binding_is_found() {
    let spoiled = BINDINGS
        .replace("IBV_QPT_UD: ibv_qp_type = 4", "IBV_QPT_UD: ibv_qp_type = 5")
        .replace("pub remote_qkey: u32", "pub remote_qkey: u16")
        .replace("pub max_rdma_size: u32", "pub max_rdma_size: u64");
    let wrong = compare(&spoiled, "TEST_NEW_HEADERS").wrong.join("\n");
    for expected in ["IBV_QPT_UD", "->wr.ud.remote_qkey", "sizeof(struct efadv_device_attr)", ", max_rdma_size)"] {
        assert!(wrong.contains(expected), "{expected} is not in {wrong}");
    }
}
