# Designs that are nearly singular, or that hold one far-out value, yet have finite estimates.
suppressMessages({
  library(survival)
  library(rms)
})
row <- 1:1000
u <- function(k) (row * sqrt(k)) %% 1
d <- data.frame(age = round(60 + 10 * qnorm(u(2)), 1), b = qnorm(u(3)), z = row %% 2)
d$marker <- ifelse(u(5) < 0.2, 0.0999, ifelse(u(5) < 0.43, 0.1, 0.1 + exp(qnorm(u(7)))))
d$skewed <- ifelse(d$marker > 0.1, 0.1 + (d$marker - 0.1)^2, d$marker)
eta <- (d$age - 60) / 20 + d$b / 2
d$y <- as.numeric(u(11) < plogis(eta))
d$count <- qpois(u(13), exp(eta - 1))
d$t <- ceiling(qexp(u(17), exp(eta) / 100))
d$with <- replace(d$age, which.max(d$y), 99999999)
d$against <- replace(d$age, which.max(d$y == 0 & d$count == 0), 99999999)

fit <- function(formula, family) {
  model <- suppressWarnings(glm(formula, family, d, control = list(epsilon = 1e-12, maxit = 200)))
  # glm's errors belong to its last step but one, so take a further one.
  model <- suppressWarnings(update(model, start = coef(model), formula = formula, family = family))
  # predict() gives up on the spline's errors, so take them from the triangular factor.
  x <- model.matrix(model)[101:110, ]
  error <- sqrt(colSums(backsolve(qr.R(model$qr), t(x), transpose = TRUE)^2))
  list(
    estimate = unname(coef(model)), std_error = unname(sqrt(diag(vcov(model)))),
    conf_low = unname(model$family$linkinv(drop(x %*% coef(model)) - qnorm(0.975) * error))
  )
}
logistic <- c(
  "y ~ rcs(marker, 4)", "y ~ rcs(skewed, 4) + z", "y ~ with + z", "y ~ against + z",
  "y ~ with * z"
)
poisson <- c("count ~ rcs(marker, 4)", "count ~ against + z")
fits <- c(
  sapply(logistic, function(f) fit(as.formula(f), binomial), simplify = FALSE),
  sapply(poisson, function(f) fit(as.formula(f), stats::poisson), simplify = FALSE)
)
jsonlite::write_json(fits, "tests/reference/conditioning.json", digits = 10, pretty = TRUE)
