# Standardised effects and prediction intervals of ordinal, parametric and Fine-Gray models, and
# effects pooled over the imputations of imputation.R. Errors are by numerical derivatives.
# From the project's root: Rscript tests/reference/effects.R
suppressMessages({library(survival); library(mice); library(numDeriv); library(jsonlite)})
d <- read.csv("tests/data/traps.csv", stringsAsFactors = TRUE)
design <- \(data) model.matrix(~ age + stage + trt, data)

# predict(parameters, data) gives each row's prediction. The rows of the result are the mean
# without and with treatment, and their difference; the columns are the estimate and its error.
standardised <- function(predict, parameters, covariance, data = d) {
  each <- \(p) sapply(0:1, \(level) predict(p, transform(data, trt = level))) %*% cbind(diag(2), c(-1, 1))
  slopes <- jacobian(\(p) colMeans(each(p)), parameters)
  sampling <- colSums(scale(each(parameters), scale = FALSE)^2) / nrow(data)^2
  cbind(colMeans(each(parameters)), sqrt(diag(slopes %*% covariance %*% t(slopes)) + sampling))
}

grades <- ordinal::clm(grade ~ age + stage + trt, data = transform(d, grade = factor(cause)), control = list(gradTol = 1e-11))
chance <- \(k) function(p, data) {
  cuts <- c(-Inf, p[1:2], Inf); eta <- design(data)[, -1] %*% p[-(1:2)]
  plogis(cuts[k + 1] - eta) - plogis(cuts[k] - eta)
}
bands <- predict(grades, d[1:4, c("age", "stage", "trt")], interval = TRUE)

parametric <- function(distribution, risk) {
  fit <- survreg(Surv(t, e) ~ age + stage + trt, d, dist = distribution, rel.tolerance = 1e-13)
  parameters <- c(coef(fit), log(fit$scale))
  z <- \(p, data) c(log(3) - design(data) %*% head(p, -1)) / exp(tail(p, 1))
  slopes <- jacobian(z, parameters, data = d[1:4, ])
  margin <- qnorm(0.975) * sqrt(diag(slopes %*% vcov(fit) %*% t(slopes)))
  list(standardised = standardised(\(p, data) risk(z(p, data)), parameters, vcov(fit)),
       interval = risk(z(parameters, d[1:4, ]) + outer(margin, c(0, -1, 1))))
}

subhazard <- cmprsk::crr(d$t, d$cause, design(d)[, -1], gtol = 1e-12, maxiter = 50)
incidence <- sapply(0:1, function(level) {
  curves <- predict(subhazard, design(transform(d, trt = level))[, -1])
  mean(curves[max(which(curves[, 1] <= 3)), -1])
})

imputed <- read_json("tests/reference/imputation.json", simplifyVector = TRUE)$bm
completed <- lapply(1:5, \(m) within(d, bm[is.na(bm)] <- imputed[m, ]))
# glm reports the variance of its last step but one, so start again from the answer.
logistic <- function(f, data) glm(f, binomial, data, start = coef(glm(f, binomial, data, control = list(epsilon = 1e-14))))
fits <- \(f) as.mira(lapply(completed, logistic, f = f))
pooled <- \(f, terms) with(summary(pool(fits(f)), conf.int = TRUE), cbind(exp(cbind(estimate, conf.low, conf.high)), p.value)[grep(terms, term), ])
risks <- lapply(completed, function(data) {
  fit <- logistic(y ~ bm + stage + trt, data)
  standardised(\(p, rows) c(plogis(model.matrix(~ bm + stage + trt, rows) %*% p)), coef(fit), vcov(fit), data)
})
rubin <- function(row) {
  found <- pool.scalar(sapply(risks, `[`, row, 1), sapply(risks, `[`, row, 2)^2, n = nrow(d), k = 5)
  c(found$qbar, sqrt(found$t), 2 * pt(-abs(found$qbar) / sqrt(found$t), found$df))
}

write_json(list(
  ordinal = list(standardised = do.call(rbind, lapply(1:3, \(k) standardised(chance(k), coef(grades), vcov(grades)))),
                 interval = unname(sapply(bands, \(part) c(t(part))))),
  weibull = parametric("weibull", \(z) 1 - exp(-exp(z))),
  lognormal = parametric("lognormal", pnorm),
  fine_gray = incidence,
  pooled = list(standardised = t(sapply(1:3, rubin)),
                trend = unname(pooled(y ~ bm + as.numeric(stage) + trt, "stage")),
                subgroups = unname(pooled(y ~ bm + stage + stage:trt, ":trt")),
                interaction = D1(fits(y ~ bm + stage * trt), fits(y ~ bm + stage + trt))$result[1, 4])
), "tests/reference/effects.json", digits = I(10), auto_unbox = TRUE)
