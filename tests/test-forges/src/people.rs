//! More people than the maintainer: their accounts, and their access to a repository.

use std::sync::atomic::{AtomicU32, Ordering};

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use crate::Forge;
use crate::accounts::{BOT, OWNER};
use crate::forge::Server;
use crate::http::{self, Api, text};

#[derive(Clone, Debug)]
pub struct User {
    pub id: u64,
    pub login: String,
    /// Signs in on Gitea's web site.
    pub password: String,
    /// The forge ties a commit with this address to the account.
    pub email: String,
    /// Like one that a sign-in gives: it may read its own account, and no more.
    pub token: String,
    /// The API as this person. The test servers leave it out of their journals and faults.
    pub(crate) api: Api,
}

impl Forge {
    /// A person with no access, whose login starts with `stem`.
    pub fn add_user(&self, stem: &str) -> User {
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let login = format!("{stem}-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let email = format!("{login}@example.invalid");
        let password = format!("password-of-{login}");
        let made = match &self.server {
            Server::Gitea { .. } => self.add_gitea_user(&login, &email, &password),
            _ => self.server().control("add_user", json!({"login": login})),
        };
        User {
            id: made["id"].as_u64().expect("a user's id"),
            login,
            password,
            email,
            token: text(&made["token"]),
            api: Api {
                token: text(&made["full_token"]),
                ..self.api.clone()
            },
        }
    }

    fn add_gitea_user(&self, login: &str, email: &str, password: &str) -> Value {
        let user = json!({
            "username": login, "email": email, "password": password, "must_change_password": false,
        });
        let id = &self.api.call("POST", "/admin/users", &user)["id"];
        let basic = BASE64_STANDARD.encode(format!("{login}:{password}"));
        let basic = format!("Basic {basic}");
        let url = format!("{}/users/{login}/tokens", self.api.url);
        let token = |scope: &str| {
            let token = json!({"name": scope, "scopes": [scope]});
            http::call("POST", &url, &[("Authorization", &basic)], &token)["sha1"].take()
        };
        json!({"id": id, "token": token("read:user"), "full_token": token("all")})
    }

    /// Gives `read` or `write` access, or takes it away.
    pub fn grant(&self, repo: &str, user: &User, access: Option<&str>) {
        assert!(matches!(access, None | Some("read" | "write")));
        if !matches!(self.server, Server::Gitea { .. }) {
            let grant = json!({"repo": repo, "login": user.login, "access": access});
            self.server().control("grant", grant);
            return;
        }
        let path = format!("/repos/{repo}/collaborators/{}", user.login);
        match access {
            Some(access) => self.api.call("PUT", &path, &json!({"permission": access})),
            None => self.api.call("DELETE", &path, &Value::Null),
        };
    }

    /// Stops the person from signing in, and their tokens from working.
    pub fn block(&self, user: &User) {
        if matches!(self.server, Server::Gitea { .. }) {
            let change = json!({"login_name": user.login, "prohibit_login": true});
            let path = format!("/admin/users/{}", user.login);
            self.api.call("PATCH", &path, &change);
        } else {
            self.server().control("block", json!({"login": user.login}));
        }
    }

    pub fn make_public(&self, repo: &str) {
        match &self.server {
            Server::GitHub { server, .. } => {
                server.control("make_public", json!({"repo": repo}));
            }
            Server::Gitea { .. } => {
                let change = json!({"private": false});
                self.api.call("PATCH", &format!("/repos/{repo}"), &change);
            }
            Server::GitLab(server) => server.configure(repo, json!({"visibility": "public"})),
        }
    }

    /// Makes a team for `repo` with one `member`. `units` is like `{"repo.code": "write"}`. Gitea
    /// shows a team's members to healhost only if it `has_bot`.
    pub fn add_team_on_gitea(&self, repo: &str, member: &User, units: Value, has_bot: bool) {
        let name = format!("{}-{}", member.login, repo.replace('/', "-"));
        let team = json!({"name": name, "permission": "read", "units_map": units});
        let team = self
            .api
            .call("POST", &format!("/orgs/{OWNER}/teams"), &team);
        let mut parts = vec![format!("repos/{repo}"), format!("members/{}", member.login)];
        parts.extend(has_bot.then(|| format!("members/{BOT}")));
        for part in parts {
            let path = format!("/teams/{}/{part}", team["id"]);
            self.api.call("PUT", &path, &Value::Null);
        }
    }

    /// Registers a confidential OAuth client on Gitea. Returns its id and its secret.
    pub fn oauth_app(&self, redirect_uri: &str) -> (String, String) {
        let is_gitea = matches!(self.server, Server::Gitea { .. });
        assert!(is_gitea, "only Gitea can do this");
        static NEXT: AtomicU32 = AtomicU32::new(1);
        let name = format!("healhost-{}", NEXT.fetch_add(1, Ordering::Relaxed));
        let app =
            json!({"name": name, "redirect_uris": [redirect_uri], "confidential_client": true});
        let app = self.api.call("POST", "/user/applications/oauth2", &app);
        (text(&app["client_id"]), text(&app["client_secret"]))
    }
}
