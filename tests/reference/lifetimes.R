# R's interval-censored, spline and generalised gamma models. Run from the project's root.
library(survival)
library(flexsurv)
d <- read.csv("tests/data/traps.csv")
i <- seq_len(nrow(d))
d$days <- d$t + (i %% 7) / 7
# Visits every 3 days. Every fifth event is seen as it happens.
d$left <- ifelse(d$e & i %% 5, 3 * floor(d$days / 3), d$days)
d$right <- ifelse(d$e, ifelse(i %% 5, d$left + 3, d$days), NA)
d$from <- ifelse(d$left == 0, NA, d$left)
new <- d[1:2, ]

by_survreg <- function(dist, ...) {
  fit <- survreg(Surv(from, right, type = "interval2") ~ age + trt + stage, d, dist = dist,
                 control = list(rel.tolerance = 1e-13), ...)
  list(table = unname(summary(fit)$table[, 1:2]), loglik = fit$loglik[2])
}
clustered <- survreg(Surv(from, right, type = "interval2") ~ age + trt + stage, d, weights = w,
                     cluster = site, control = list(rel.tolerance = 1e-13))
# In survival 3.8, an interval's score for the log scale has the wrong sign, and so survreg's robust
# errors are wrong. Here the scores are found numerically.
by_row <- function(p) {
  eta <- drop(model.matrix(~ age + trt + stage, d) %*% p[1:5])
  risk <- function(t) psurvreg(t, eta, exp(p[6]))
  within <- ifelse(d$e, risk(d$right), 1) - risk(d$left)
  log(ifelse(d$e & d$left == d$right, dsurvreg(d$left, eta, exp(p[6])), within))
}
best <- c(coef(clustered), log(clustered$scale))
moves <- rowsum(d$w * numDeriv::jacobian(by_row, best), d$site) %*% clustered$naive.var

# optim stops early, and its Hessian is coarse, so flexsurv's estimates are polished by Newton's
# method on its own likelihood.
by_flexsurv <- function(model, formula, ..., start = list()) {
  fit <- do.call(model, c(list(formula, data = d, ...), start))
  natural <- function(p) if (model == "flexsurvreg") replace(p, 2, exp(p[2])) else p
  at <- function(p) do.call(model, list(formula, data = d, inits = natural(p), fixedpars = TRUE, ...))
  best <- unname(coef(fit))
  loglik <- function(p) at(p)$loglik
  for (step in 1:3) {
    inverse <- solve(-numDeriv::hessian(loglik, best, method.args = list(d = 0.005, r = 3)))
    best <- best + drop(inverse %*% numDeriv::grad(loglik, best))
  }
  errors <- sqrt(diag(inverse))
  k <- length(best)
  order <- c(1, (k - 1):k, 2:(k - 2))
  risk <- 1 - summary(at(best), new, t = 5, ci = FALSE, tidy = TRUE)$est
  list(table = unname(cbind(best, errors)[order, ]), loglik = at(best)$loglik, risk = risk)
}

answers <- list(
  weibull = by_survreg("weibull"),
  lognormal = by_survreg("lognormal"),
  clustered = unname(cbind(best, sqrt(colSums(moves^2)))),
  gengamma = by_flexsurv("flexsurvreg", Surv(days, e) ~ age + trt, dist = "gengamma"),
  spline = by_flexsurv("flexsurvspline", Surv(days, e) ~ age + trt, k = 2),
  late = by_flexsurv("flexsurvspline", Surv(entry, days, e) ~ age + trt, k = 1),
  interval_spline = by_flexsurv(
    "flexsurvspline", Surv(from, right, type = "interval2") ~ age + trt,
    knots = log(5), bknots = log(c(1, 15)), start = list(inits = c(-7, 1.5, 0.1, 0.07, 1))
  )
)
jsonlite::write_json(answers, "tests/reference/lifetimes.json", digits = 12, auto_unbox = TRUE)
