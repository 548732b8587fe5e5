//! Submodules, LFS and attributes, from repositories on disk and from forges on loopback.

mod forge;
mod lfs;
mod submodules;

use crate::harness::Repo;

/// Commits a pointer to `content` at `path`, keeps the object as git-lfs would, and returns its id.
fn commit_to_lfs(repo: &Repo, path: &str, content: &str) -> String {
    let (oid, size) = (healhost_base::sha256(content.as_bytes()), content.len());
    let directory = repo.path.join(".git/lfs/objects").join(&oid[..2]);
    let directory = directory.join(&oid[2..4]);
    std::fs::create_dir_all(&directory).unwrap();
    std::fs::write(directory.join(&oid), content).unwrap();
    repo.run(&format!(
        r"printf 'version https://git-lfs.github.com/spec/v1\noid sha256:{oid}\nsize {size}\n' >'{path}'
        grep -qs lfs .gitattributes || echo '*.bin filter=lfs -text' >>.gitattributes
        git -c filter.lfs.process= -c filter.lfs.required=false add -A; git commit -qm 'Change data'"
    ));
    oid
}
