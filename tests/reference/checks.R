# R's statistics for fit.checks(). Run from the project's root.
suppressMessages(library(rms))
d <- read.csv("tests/data/checks.csv")
tight <- list(epsilon = 1e-14)
# Brant's (1990) test, from R's logistic regression at each cut.
cuts <- lapply(0:2, function(k) glm(I(grade > k) ~ arm + age + marker, binomial, d, control = tight))
x <- model.matrix(cuts[[1]])
brant <- function(j) {
  shared <- Vectorize(function(k, l) {
    w <- fitted(cuts[[max(k, l)]]) - fitted(cuts[[k]]) * fitted(cuts[[l]])
    (vcov(cuts[[k]]) %*% crossprod(x, w * x) %*% vcov(cuts[[l]]))[j, j]
  })
  contrasts <- cbind(1, -diag(2))
  gaps <- contrasts %*% sapply(cuts, coef)[j, ]
  v <- contrasts %*% outer(1:3, 1:3, shared) %*% t(contrasts)
  pchisq(drop(t(gaps) %*% solve(v, gaps)), 2, lower.tail = FALSE)
}
counts <- glm(visits ~ arm + stage + age + marker, poisson, d, control = tight)
mu <- fitted(counts)
curved <- glm(event ~ arm + stage + rcs(age, 4) + rcs(marker, 4), binomial, d, control = tight)
bends <- function(name) {
  at <- grep(paste0(name, "'"), names(coef(curved)))
  beta <- coef(curved)[at]
  pchisq(drop(beta %*% solve(vcov(curved)[at, at], beta)), 2, lower.tail = FALSE)
}
found <- list(
  brant = sapply(2:4, brant),
  pearson = sum(residuals(counts, "pearson")^2) / df.residual(counts),
  dean = pnorm(-sum((d$visits - mu)^2 - d$visits) / sqrt(2 * sum(mu^2))),
  bends = c(bends("age"), bends("marker"))
)
writeLines(jsonlite::toJSON(found, digits = NA, auto_unbox = TRUE), "tests/reference/checks.json")
