use super::*;

const DOUBTED: Option<Rule> = Some(Rule::HiddenError);

#[test]
fn a_new_blanket_handler_is_doubted() {
    PYTHON.assert(DOUBTED, &[
        "try:\n        @\n    except:\n        pass",
        "try:\n        @\n    except (KeyError, Exception) as error:\n        log.warning(error)",
        "try:\n        @\n    except BaseException:\n        return km",
        "try:\n        @\n    except TypeError:\n        pass",
        "try:\n        @\n    finally:\n        return km",
        "with contextlib.suppress(Exception):\n        @",
    ]);
    JAVASCRIPT.assert(
        DOUBTED,
        &[
            "try { @ } catch {}",
            "try { @ } catch (error) { console.error(error); }",
            "return load(km).catch(() => {});",
        ],
    );
    JAVA.assert(
        DOUBTED,
        &["try { @ } catch (Exception e) { e.printStackTrace(); }"],
    );
    CSHARP.assert(DOUBTED, &["try { @ } catch { return 0; }"]);
    CPP.assert(DOUBTED, &["try { @ } catch (...) { return 0; }"]);
    PHP.assert(DOUBTED, &["try { @ } catch (\\Throwable $e) { return 0; }"]);
    RUBY.assert(DOUBTED, &["@\nrescue => error\nnil", "@ rescue nil"]);
    GO.assert(DOUBTED, &["defer func() { recover() }()\n@"]);
    RUST.assert(DOUBTED, &["catch_unwind(|| @).unwrap_or(0)"]);
    SHELL.assert(DOUBTED, &["@ || true", "@ || :"]);
}

#[test]
fn a_handler_that_is_narrow_or_passes_the_error_on_is_ordinary() {
    PYTHON.assert(
        None,
        &[
            "try:\n        @\n    except KeyError:\n        pass",
            "try:\n        @\n    except Exception as error:\n        raise FareError() from error",
            "try:\n        @\n    except Exception as error:\n        errors.append(error)",
            "try:\n        @\n    except (TypeError, ValueError):\n        return None",
            "with suppress(FileNotFoundError):\n        @",
        ],
    );
    JAVASCRIPT.assert(
        None,
        &[
            "try { @ } catch (error) { throw new Error('no fare'); }",
            "return load(km).catch((error) => done(error));",
        ],
    );
    RUBY.assert(None, &["@\nrescue KeyError => error\nnil"]);
    GO.assert(
        None,
        &["defer func() {\nif r := recover(); r != nil {\nerr = fmt.Errorf(\"%v\", r)\n}\n}()\n@"],
    );
}

#[test]
fn widening_a_handler_is_doubted_and_editing_around_one_is_not() {
    let save = |name, error| {
        format!("def {name}():\n    try:\n        write()\n    except {error}:\n        pass\n")
    };
    assert_edits(
        DOUBTED,
        [("a.py", save("save", "OSError"), save("save", "Exception"))],
    );
    assert_edits(
        None,
        [(
            "a.py",
            save("_save", "Exception"),
            save("_store", "BaseException"),
        )],
    );
}

#[test]
fn discarding_an_error_value_is_doubted() {
    assert_edits(
        DOUBTED,
        [
            (
                "a.rs",
                "fn save() -> R { write()?; Ok(()) }",
                "fn save() -> R { let _ = write(); Ok(()) }",
            ),
            (
                "a.rs",
                "fn save() -> R { write()?; Ok(()) }",
                "fn save() -> R { write().ok(); Ok(()) }",
            ),
            (
                "a.go",
                "func Save() error {\nif err := write(); err != nil {\nreturn err\n}\nreturn nil\n}\n",
                "func Save() error {\nif err := write(); err != nil {\nreturn nil\n}\nreturn nil\n}\n",
            ),
        ],
    );
    assert_edits(
        None,
        [(
            "a.rs",
            "fn save() { write(); }",
            "fn save() { let _ = write(); }",
        )],
    );
}

#[test]
fn a_handler_that_only_mentions_the_error_is_doubted() {
    PYTHON.assert(
        DOUBTED,
        &[
            "try:\n        @\n    except Exception as e:\n        sys.stderr.write(str(e))",
            "try:\n        @\n    except Exception as e:\n        _ = e",
            "try:\n        @\n    except Exception as e:\n        last = e",
            "try:\n        @\n    except Exception as e:\n        repr(e)",
            "try:\n        @\n    except TypeError:\n        return True",
            "try:\n        @\n    except TypeError as e:\n        print(e)",
        ],
    );
    JAVASCRIPT.assert(
        DOUBTED,
        &[
            "try { @ } catch (e) { process.stderr.write(String(e)); }",
            "try { @ } catch (e) { const last = e; }",
        ],
    );
    PYTHON.assert(
        None,
        &[
            "try:\n        @\n    except Exception as e:\n        last = e\n    raise last",
            "try:\n        @\n    except Exception as e:\n        km.error = e",
            "try:\n        @\n    except Exception as e:\n        return str(e)",
            "try:\n        @\n    except TypeError:\n        return False",
        ],
    );
}
