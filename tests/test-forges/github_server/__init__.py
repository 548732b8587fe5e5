"""A GitHub for tests, held to GitHub's own OpenAPI description."""
