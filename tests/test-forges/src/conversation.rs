//! What people say on a pull request, and see there. They need access to its repository.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use serde_json::{Value, json};

use crate::gitlab::project;
use crate::http::{items, text};
use crate::{Forge, User};

impl Forge {
    /// Returns its id.
    pub fn comment(&self, repo: &str, number: u64, user: &User, body: &str) -> u64 {
        let path = self.comments_path(repo, number);
        let comment = user.api.call("POST", &path, &json!({"body": body}));
        comment["id"].as_u64().expect("a comment's id")
    }

    /// It first waits for the forge's clock to move on, which on GitHub and Gitea is in seconds.
    pub fn edit_comment(&self, repo: &str, number: u64, user: &User, id: u64, body: &str) {
        let (method, path) = if self.is_gitlab() {
            std::thread::sleep(Duration::from_millis(2));
            ("PUT", format!("{}/{id}", self.comments_path(repo, number)))
        } else {
            let now = SystemTime::now().duration_since(UNIX_EPOCH);
            let passed = now.expect("the time").subsec_millis();
            std::thread::sleep(Duration::from_millis((1020 - passed).into()));
            ("PATCH", format!("/repos/{repo}/issues/comments/{id}"))
        };
        user.api.call(method, &path, &json!({"body": body}));
    }

    /// On GitLab, `body` is also a comment of its own.
    pub fn request_changes(&self, repo: &str, number: u64, user: &User, body: &str) {
        self.request_changes_at(repo, number, user, body, &[]);
    }

    /// Each remark is a path, a line that the pull request adds there, and a text.
    pub fn request_changes_at(
        &self,
        repo: &str,
        number: u64,
        user: &User,
        body: &str,
        remarks: &[(&str, u64, &str)],
    ) {
        if self.is_gitlab() {
            let review = json!({
                "repo": repo, "iid": number, "login": user.login, "body": body, "remarks": remarks,
            });
            self.lab().control("request_changes", review);
            return;
        }
        let place = if self.is_github() {
            "line"
        } else {
            "new_position"
        };
        let remark = |(path, line, text): &_| json!({"path": path, place: line, "body": text});
        let comments: Value = remarks.iter().map(remark).collect();
        let review = json!({"event": "REQUEST_CHANGES", "body": body, "comments": comments});
        let path = format!("/repos/{repo}/pulls/{number}/reviews");
        user.api.call("POST", &path, &review);
    }

    /// Each one's author and body, oldest first, without those on the code.
    pub fn comments(&self, repo: &str, number: u64) -> Vec<(String, String)> {
        let path = self.comments_path(repo, number);
        let read = |it: &Value| {
            let author = text(&it["user"]["login"]) + &text(&it["author"]["username"]);
            (author, text(&it["body"]))
        };
        let listed = match self.kind() {
            "gitlab" => self.api.list(&format!("{path}?sort=asc"), ""),
            "github" => self.api.list(&path, ""),
            // Gitea gives them whole, whatever page is asked for.
            _ => items(&self.api.call("GET", &path, &Value::Null)).to_vec(),
        };
        let is_comment = |it: &&Value| it["system"] != true && it["type"] != "DiffNote";
        listed.iter().filter(is_comment).map(read).collect()
    }

    /// The logins of those who are asked to review, in the order of asking.
    pub fn reviewers(&self, repo: &str, number: u64) -> Vec<String> {
        let pull = format!("/repos/{repo}/pulls/{number}");
        let (path, list, login) = match self.kind() {
            "gitlab" => (merge_request(repo, number), "reviewers", "username"),
            "github" => (format!("{pull}/requested_reviewers"), "users", "login"),
            _ => {
                let reviews = self.api.list(&format!("{pull}/reviews"), "");
                let asked = reviews.iter().filter(|it| it["state"] == "REQUEST_REVIEW");
                return asked.map(|it| text(&it["user"]["login"])).collect();
            }
        };
        let reply = self.api.call("GET", &path, &Value::Null);
        let users = items(&reply[list]).iter();
        users.map(|user| text(&user[login])).collect()
    }

    /// The bodies of the comments that suggest a change, oldest first. Gitea has none.
    pub fn suggestions(&self, repo: &str, number: u64) -> Vec<String> {
        let path = match self.kind() {
            "gitlab" => format!("{}?sort=asc", self.comments_path(repo, number)),
            "github" => format!("/repos/{repo}/pulls/{number}/comments"),
            _ => return Vec::new(),
        };
        let listed = self.api.list(&path, "");
        let inline = listed
            .iter()
            .filter(|it| self.is_github() || it["type"] == "DiffNote");
        let bodies = inline.map(|it| text(&it["body"]));
        bodies.filter(|it| it.contains("```suggestion")).collect()
    }

    /// Adds `count` comments at once, numbered from zero. Gitea cannot.
    pub fn flood(&self, repo: &str, number: u64, user: &User, count: usize) {
        let flood = json!({"repo": repo, "number": number, "login": user.login, "count": count});
        self.server().control("flood", flood);
    }

    fn comments_path(&self, repo: &str, number: u64) -> String {
        if self.is_gitlab() {
            format!("{}/notes", merge_request(repo, number))
        } else {
            format!("/repos/{repo}/issues/{number}/comments")
        }
    }
}

fn merge_request(repo: &str, number: u64) -> String {
    format!("{}/merge_requests/{number}", project(repo))
}
