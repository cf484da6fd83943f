//! `assize init`. It adds to a project, and overwrites nothing.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::Context as _;
use assize_core::{Exit, Flags, INDEX_FILE, Index, Project, case_file_schema, load_all};

use crate::context::Context;
use crate::say;

const EXAMPLE: &str = include_str!("templates/example.yaml");
const MAIN: &str = include_str!("templates/main.rs.txt");
const EDITOR_SETTINGS: &str = include_str!("templates/settings.json");
const IGNORED: [&str; 4] = ["/results/", ".env", ".env.*", "!.env.example"];
const TEST_TARGET: &str = "[[test]]\nname = \"acceptance\"\npath = \"cases/main.rs\"\nharness = false\n";

pub fn run(context: &Context) -> anyhow::Result<Exit> {
    let root = context.here();
    let manifest = match fs::read_to_string(root.join("Cargo.toml")) {
        Err(error) if error.kind() == ErrorKind::NotFound => toml::Table::new(),
        read => toml::from_str(read.context("can't read Cargo.toml")?.trim_start_matches('\u{feff}'))
            .context("can't read Cargo.toml")?,
    };
    create(&root, "cases/example.yaml", EXAMPLE)?;
    add_ignored(&root)?;
    let is_package = manifest.contains_key("package");
    set_up_editor(&root, is_package)?;
    if !is_package {
        if manifest.contains_key("workspace") {
            say!("this Cargo.toml has no package: for `cargo test`, run `assize init` in one of its members");
        }
        say!("\nNext, run the cases:\n    assize run");
        return Ok(Exit::Passed);
    }

    add_test_target(&root, &manifest)?;
    create(&root, "cases/main.rs", MAIN)?;
    if create(&root, &format!("cases/{INDEX_FILE}"), "")? {
        // Cases that were there already may not load. The first run will say why.
        let index =
            Project::open(&root, &Flags::new()).ok().and_then(|project| Index::of(&project, &load_all(&project).ok()?));
        index.map(|index| index.refresh()).transpose()?;
    }
    create(&root, "results/.gitignore", "*\n")?;
    say!("\nNext, with CLONE as your clone of Assize:");
    say!("    cargo add --dev assize --path CLONE/harness/assize\n    cargo test --test acceptance");
    Ok(Exit::Passed)
}

fn set_up_editor(root: &Path, is_package: bool) -> anyhow::Result<()> {
    create(root, ".vscode/assize.schema.json", &format!("{:#}\n", case_file_schema()))?;
    // The test explorer is rust-analyzer's, so only a cargo package has one.
    let settings: String =
        EDITOR_SETTINGS.split_inclusive('\n').filter(|line| is_package || !line.contains("rust-analyzer")).collect();
    let is_set_up =
        || fs::read_to_string(root.join(".vscode/settings.json")).is_ok_and(|text| text.contains("assize.schema.json"));
    if !create(root, ".vscode/settings.json", &settings)? && !is_set_up() {
        say!(
            "for your editor to know the cases, add these settings to .vscode/settings.json:\n{}",
            settings.trim_end()
        );
    }
    Ok(())
}

/// Keeps results and the files that hold secrets out of git, by adding the lines that `.gitignore` lacks.
fn add_ignored(root: &Path) -> anyhow::Result<()> {
    let path = root.join(".gitignore");
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == ErrorKind::NotFound => {
            return create(root, ".gitignore", &format!("{}\n", IGNORED.join("\n"))).map(drop);
        }
        read => read.context("can't read .gitignore")?,
    };
    let text = String::from_utf8_lossy(&bytes);
    let bare = |pattern: &str| pattern.trim_start_matches('\u{feff}').trim().trim_matches('/').to_owned();
    let known: Vec<_> = text.lines().map(bare).collect();
    let lacks = |pattern: &str| !known.contains(&bare(pattern));
    // The last matching line wins, so an exception is repeated after the pattern that would override it.
    let is_needed = |pattern: &&str| lacks(pattern) || (pattern.starts_with('!') && lacks(".env.*"));
    let missing: Vec<_> = IGNORED.into_iter().filter(is_needed).collect();
    if missing.is_empty() {
        say!("   kept .gitignore");
        return Ok(());
    }
    append(&path, &addition(&text, &format!("{}\n", missing.join("\n")))).context("can't add to .gitignore")?;
    say!("  added {} to .gitignore", missing.join(" "));
    Ok(())
}

/// `lines` as a paragraph to follow `text`, with the same line endings.
fn addition(text: &str, lines: &str) -> String {
    let addition = format!("{}\n{lines}", if text.ends_with('\n') { "" } else { "\n" });
    if text.contains("\r\n") { addition.replace('\n', "\r\n") } else { addition }
}

fn append(path: &Path, text: &str) -> io::Result<()> {
    File::options().append(true).open(path)?.write_all(text.as_bytes())
}

/// Says whether the file is new.
fn create(root: &Path, name: &str, text: &str) -> anyhow::Result<bool> {
    let path = root.join(name);
    let created = fs::create_dir_all(path.parent().unwrap_or(root)).and_then(|()| match File::create_new(&path) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => Ok(false),
        file => file?.write_all(text.as_bytes()).map(|()| true),
    });
    let is_new = created.with_context(|| format!("can't create {}", path.display()))?;
    say!("{} {name}", if is_new { "created" } else { "   kept" });
    Ok(is_new)
}

fn add_test_target(root: &Path, manifest: &toml::Table) -> anyhow::Result<()> {
    let targets = manifest.get("test").and_then(toml::Value::as_array).map_or(&[][..], Vec::as_slice);
    let ours = targets.iter().find(|target| target.get("name").and_then(toml::Value::as_str) == Some("acceptance"));
    if ours.and_then(|target| target.get("path")?.as_str()) == Some("cases/main.rs") {
        say!("   kept Cargo.toml");
        return Ok(());
    }
    let path = root.join("Cargo.toml");
    let text = fs::read_to_string(&path)?;
    let addition = addition(&text, TEST_TARGET);
    let is_taken = ours.is_some()
        || ["tests/acceptance.rs", "tests/acceptance/main.rs"].iter().any(|name| root.join(name).exists());
    if is_taken || toml::from_str::<toml::Table>(&format!("{}{addition}", text.trim_start_matches('\u{feff}'))).is_err()
    {
        say!(
            "   kept Cargo.toml, because its test targets clash with this one; add it by hand, under an unused name:\n{TEST_TARGET}"
        );
        return Ok(());
    }
    append(&path, &addition).context("can't add to Cargo.toml")?;
    say!("  added the test target to Cargo.toml");
    Ok(())
}
