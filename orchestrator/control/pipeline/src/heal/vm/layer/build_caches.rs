//! Carries a job's build caches from the VM that recorded it into its warm layer.
//!
//! The archive is the work of the default branch's code, so it is as trusted as a written check's
//! setup. The host never opens it.

use super::{Builder, Workspace};
use crate::heal::Step;
use crate::heal::job::{Command, EXCHANGE};
use healhost_base::{Context, Result};
use healhost_protocol::layout::HOME;
use std::fs::File;
use std::io::Seek;

const PACK: &str = include_str!("pack-caches.sh");
const MAX_MIB: u32 = 4096;

impl Builder<'_> {
    /// Nothing, if they cannot be had. The layer is then only slower.
    pub async fn pack_caches(&self, workspace: &mut Workspace<'_>) -> Result<Option<File>> {
        let store = &self.host.state.store;
        let mib = u64::from(MAX_MIB.min(self.request.machine.disk_mib / 4));
        let mib = mib.min(store.free_mib()? / 4);
        let mut archive = tempfile::tempfile_in(store.root()).context("create a file")?;
        let run =
            (workspace.save_output(&Command::plumbing(PACK), mib << 20, &mut archive)).await?;
        if !run.passed() {
            let note = format!("the build caches are not kept: {}", run.explain());
            self.host.progress.note(&note);
            return Ok(None);
        }
        archive.rewind().context("read the build caches")?;
        Ok(Some(archive))
    }

    pub async fn unpack_caches(&self, workspace: &mut Workspace<'_>, archive: File) -> Step<()> {
        let path = format!("{EXCHANGE}/caches.tar");
        self.send(workspace, archive, &path).await?;
        let checkout = self.input.real_checkout();
        let (home, checkout) = (&HOME[1..], &checkout[1..]);
        let unpack = format!("tar -xf {path} -C / --skip-old-files {home} {checkout}; rm {path}");
        self.require(workspace, &[Command::plumbing(&unpack)]).await
    }
}

#[cfg(test)]
mod tests {
    use super::PACK;

    /// `shop` is the project's own crate, of which it also depends on a release.
    const JOB: &str = r#"
add() { for file; do mkdir -p "${file%/*}"; touch "$file"; done; }
mkdir repo; cd repo; git init -q; echo /target >.gitignore
printf '[package]\nname = "shop"\n' >Cargo.toml; git add -A
add ~/.cargo/registry/src/index/{md-5-0.10.6,shop-0.1.0}/lib.rs ~/.cargo/bin/installed ~/.cache/go-build/a
add target/{CACHEDIR.TAG,.rustc_info.json} target/debug/{shop,incremental/shop-1/a}
add target/debug/{.fingerprint,build}/{md-5-aa,shop-bb,generated-cc}/out
add target/debug/deps/{libmd5-aa.rlib,libshop-bb.rlib,generated-cc}
eval "$1"
bash -e -o pipefail -c "$0" | tar -t | grep -v '/$' | sed "s|^${HOME#/}/||" | LC_ALL=C sort"#;

    fn kept_after(more: &str) -> String {
        let home = tempfile::tempdir().unwrap();
        let mut bash = std::process::Command::new("bash");
        bash.args(["-e", "-o", "pipefail", "-c", JOB, PACK, more]);
        let ran = bash
            .env("HOME", home.path())
            .current_dir(&home)
            .output()
            .unwrap();
        assert!(ran.status.success(), "{ran:?}");
        String::from_utf8(ran.stdout).unwrap()
    }

    #[test]
    fn gos_build_cache_is_left_out_if_the_project_has_c_in_it() {
        assert!(!kept_after("echo 'import \"C\"' >a.go; git add a.go").contains("go-build"));
    }

    #[test]
    fn nothing_that_was_built_from_the_projects_sources_is_kept() {
        let kept = "\
.cache/go-build/a
.cache/go-build/testexpire.txt
.cargo/registry/src/index/md-5-0.10.6/lib.rs
.cargo/registry/src/index/shop-0.1.0/lib.rs
repo/target/CACHEDIR.TAG
repo/target/debug/.fingerprint/md-5-aa/out
repo/target/debug/build/md-5-aa/out
repo/target/debug/deps/libmd5-aa.rlib
";
        assert_eq!(kept_after(""), kept);
    }
}
