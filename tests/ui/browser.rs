//! Chromium, driven through ChromeDriver. It can resolve no host name.

use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::support::*;

pub struct Browser {
    _driver: Daemon,
    http: reqwest::blocking::Client,
    session: String,
    /// With the path that logging in has led to.
    site: std::cell::RefCell<String>,
}

impl Browser {
    pub fn start(site: &str) -> Self {
        let driver = Daemon::start(tool("chromedriver").arg("--port=0"));
        let started = regex::Regex::new(r"successfully on port (\d+)\.").unwrap();
        let port: String = eventually("ChromeDriver", || {
            Ok(started.captures(&driver.log()).ok_or(driver.log())?[1].into())
        });
        let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();
        let http = reqwest::blocking::Client::builder()
            .no_proxy()
            .timeout(Duration::from_secs(180))
            .build()
            .unwrap();
        let mut browser = Self {
            _driver: driver,
            http,
            session: format!("http://127.0.0.1:{port}/session"),
            site: site.to_owned().into(),
        };
        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
            --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server --window-size=1280,900";
        // Over a pipe, Chromium ends with its driver.
        let mut flags = Vec::from_iter(
            flags.split_whitespace().chain(["--remote-debugging-pipe"]).map(String::from),
        );
        flags.push("--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1".into());
        flags.push(format!("--user-data-dir={}", scratch_dir().display()));
        flags.extend((tool("id").arg("-u").ok().trim() == "0").then(|| "--no-sandbox".into()));
        let wanted = json!({"goog:chromeOptions": {"args": flags}, "goog:loggingPrefs": {"browser": "SEVERE"}, "timeouts": {"script": 120_000}});
        let id =
            browser.post("", json!({"capabilities": {"alwaysMatch": wanted}}))["sessionId"].clone();
        browser.session += &format!("/{}", text(&id));
        browser
    }

    fn try_post(&self, path: &str, body: Value) -> Result<Value, String> {
        let response =
            self.http.post(format!("{}{path}", self.session)).json(&body).send().unwrap();
        let (is_ok, value) =
            (response.status().is_success(), response.json::<Value>().unwrap()["value"].take());
        if is_ok { Ok(value) } else { Err(value["message"].to_string()) }
    }

    #[track_caller]
    pub fn post(&self, path: &str, body: Value) -> Value {
        self.try_post(path, body).unwrap()
    }

    /// A command of the DevTools protocol.
    pub fn devtools(&self, command: &str, parameters: Value) -> Value {
        self.post("/goog/cdp/execute", json!({"cmd": command, "params": parameters}))
    }

    pub fn go(&self, path: &str) {
        self.post("/url", json!({"url": format!("{}{path}", self.site.borrow())}));
        if path.starts_with("/?token=") {
            self.site.replace(text(&self.run("return location.href")).trim_end_matches('/').into());
        }
    }

    /// Runs the body of a function in the page.
    #[track_caller]
    pub fn run(&self, script: &str) -> Value {
        self.post("/execute/sync", json!({"script": script, "args": []}))
    }

    /// Waits until the visible text of the first element that matches has all the parts.
    #[track_caller]
    pub fn wait(&self, selector: &str, parts: &[&str]) -> String {
        let script = "const it = document.querySelector(arguments[0]); \
            return [it?.checkVisibility() ? it.innerText ?? it.textContent : null, document.body?.innerText]";
        eventually(&format!("{selector} to show {parts:?}"), || {
            let seen =
                self.try_post("/execute/sync", json!({"script": script, "args": [selector]}))?;
            let shown =
                seen[0].as_str().filter(|shown| parts.iter().all(|part| shown.contains(part)));
            shown.map(String::from).ok_or(text(&seen[1]).into())
        })
    }

    #[track_caller]
    pub fn wait_hidden(&self, selector: &str) {
        let script = format!(
            "return document.querySelector({})?.checkVisibility() ?? false",
            json!(selector)
        );
        eventually(&format!("{selector} to go"), || {
            (self.run(&script) == false).then_some(()).ok_or_else(String::new)
        });
    }

    #[track_caller]
    fn act(&self, (using, value): (&str, &str), action: &str, body: Value) {
        eventually(&format!("the element {value}"), || {
            let found = self.try_post("/element", json!({"using": using, "value": value}))?;
            let id = text(found.as_object().unwrap().values().next().unwrap());
            self.try_post(&format!("/element/{id}/{action}"), body.clone())
        });
    }

    /// The first link, button or option with that text.
    #[track_caller]
    pub fn click(&self, label: &str) {
        let path =
            format!("//*[self::a or self::button or self::option][normalize-space() = '{label}']");
        self.act(("xpath", &path), "click", json!({}));
    }

    #[track_caller]
    pub fn type_into(&self, selector: &str, keys: &str) {
        self.act(("css selector", selector), "value", json!({"text": keys}));
    }

    /// What a proxy in front would add to every request.
    pub fn send_token(&self, token: &str) {
        self.devtools("Network.enable", json!({}));
        self.devtools(
            "Network.setExtraHTTPHeaders",
            json!({"headers": {"Authorization": format!("Bearer {token}")}}),
        );
    }

    /// In light, in dark and on a phone: axe finds no fault, and nothing is wider than the window.
    /// `SCREENSHOTS` names a folder for a picture of each.
    #[track_caller]
    pub fn check_looks(&self, name: &str) {
        let axe = tool("sh").args(["-c", r#"cat "$(command -v axe.min.js)""#]).ok();
        self.run(&axe);
        for (look, scheme, width) in
            [("light", "light", 1280), ("dark", "dark", 1280), ("phone", "light", 375)]
        {
            let resize = |height: &Value| {
                self.devtools("Emulation.setDeviceMetricsOverride", json!({"width": width, "height": height, "deviceScaleFactor": 1, "mobile": false}))
            };
            self.devtools(
                "Emulation.setEmulatedMedia",
                json!({"features": [{"name": "prefers-color-scheme", "value": scheme}]}),
            );
            resize(&json!(500));
            resize(&self.run("return Math.min(document.documentElement.scrollHeight, 2400)"));
            if let Ok(folder) = std::env::var("SCREENSHOTS") {
                let picture = self.devtools("Page.captureScreenshot", json!({}));
                std::fs::write(
                    format!("{folder}/{name}-{look}.png"),
                    BASE64_STANDARD.decode(text(&picture["data"])).unwrap(),
                )
                .unwrap();
            }
            let faults = self.run(
                "return axe.run({preload: false, resultTypes: ['violations']}).then(({violations}) => \
                 violations.map(it => `${it.id}: ${it.nodes[0].html} ${it.nodes[0].failureSummary}`))",
            );
            assert_eq!(faults, json!([]), "{name} in {look}");
            assert_eq!(
                self.run("return document.documentElement.scrollWidth <= innerWidth"),
                true,
                "{name} in {look} is too wide"
            );
        }
        self.devtools("Emulation.clearDeviceMetricsOverride", json!({}));
        let errors = self.post("/se/log", json!({"type": "browser"}));
        assert!(
            errors.as_array().unwrap().iter().all(|it| it["source"] == "network"),
            "{errors:#}"
        );
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = self.http.delete(&self.session).send();
    }
}
