# R's answers to the cases of random_cases.py, which runs it: Rscript random_cases.R CASES ANSWERS
suppressMessages({library(survival); library(splines); library(sandwich); library(glmnet); library(jsonlite)})
options(warn = -1)
rcs <- rms::rcs
ntile <- dplyr::ntile
case_when <- dplyr::case_when
# R's poly refuses missing values, and covstats learns from the observed ones.
poly <- function(x, degree) {
  seen <- !is.na(x)
  basis <- matrix(NA, length(x), degree, dimnames = list(NULL, seq_len(degree)))
  basis[seen, ] <- stats::poly(x[seen], degree)
  basis
}

# R never says that an estimate is infinite, but its error then grows as the tolerance tightens.
LOOSE <- 1e-5
TIGHT <- 1e-12
grown <- function(loose, tight) !is.finite(tight) | tight == 0 | tight > 3 * loose
if_possible <- function(answer) tryCatch(answer, error = \(e) NULL)
errors <- function(v) sqrt(diag(as.matrix(v)))

# Numbers for the columns that were fitted, spread over all of them.
coefficients <- function(kept, beta, error, infinite = FALSE) {
  spread <- \(values, fill = NA) replace(rep(fill, length(kept)), kept, values)
  list(term = names(kept), aliased = unname(!kept), infinite = spread(infinite, FALSE),
       estimate = spread(beta), std_error = spread(error))
}

# glm ties its test for aliasing to its tolerance, so aliased columns go first, by lm's test.
design <- function(case, d) {
  frame <- model.frame(case$formula, d, drop.unused.levels = TRUE)
  x <- model.matrix(case$formula, frame)
  rank <- qr(x)
  kept <- setNames(seq_len(ncol(x)) %in% rank$pivot[seq_len(rank$rank)], colnames(x))
  offset <- model.offset(frame)
  list(all = x, x = x[, kept, drop = FALSE], kept = kept, y = model.response(frame),
       offset = if (is.null(offset)) rep(0, nrow(x)) else offset, rows = d[rownames(frame), ])
}

generalised <- function(family, scale = NULL) function(case, d) {
  m <- design(case, d)
  run <- \(eps, ...) glm(m$y ~ 0 + m$x, family, weights = m$rows$w, offset = m$offset,
                         control = glm.control(eps, 100), ...)
  loose <- run(LOOSE, mustart = (m$y + 0.5) / 2)
  # glm reports the variance of its last step but one, so start again from the answer.
  fit <- run(TIGHT, start = coef(run(TIGHT, start = coef(loose))))
  # Without a canonical link, the deviance settles long before the estimates.
  if (!is.null(scale) && !any(grown(errors(vcov(loose)), errors(vcov(fit))))) for (step in 1:60) fit <- run(TIGHT, start = coef(fit))
  if (deviance(fit) > deviance(loose) + 1e-6 || max(abs(coef(fit) * m$x[1, ])) > 1e12) stop("glm diverged")
  v <- if (case$clustered) vcovCL(fit, m$rows$site) else if (case$weighted) sandwich(fit) else vcov(fit, dispersion = scale)
  c(coefficients(m$kept, coef(fit), errors(v), grown(errors(vcov(loose)), errors(vcov(fit)))),
    list(prediction = unname(fitted(fit))))
}

# glm.nb wanders where theta is large, so the dispersion is found from the profile of glm's fits.
negative_binomial <- function(case, d) {
  m <- design(case, d)
  family <- \(dispersion) if (dispersion > 0) MASS::negative.binomial(1 / dispersion) else stats::poisson()
  means <- \(dispersion) fitted(glm.fit(m$x, m$y, m$rows$w, offset = m$offset, family = family(dispersion),
                                        control = glm.control(1e-14, 500)))
  loglik <- \(dispersion) sum(m$rows$w * dnbinom(m$y, 1 / dispersion, mu = means(dispersion), log = TRUE))
  near <- exp(optimize(\(x) loglik(exp(x)), c(-9, 4), maximum = TRUE)$maximum)
  dispersion <- if (loglik(0) >= loglik(near)) 0 else {
    fit <- MASS::glm.nb(m$y ~ 0 + m$x + offset(m$offset), weights = m$rows$w, init.theta = 1 / near,
                        mustart = means(near), control = glm.control(1e-14, 500))
    if (abs(fit$theta * near - 1) > 0.01) stop("glm.nb left the maximum")
    1 / fit$theta
  }
  c(generalised(family(dispersion), 1)(case, d), list(dispersion = dispersion))
}

# nnet's search is slow and rough unless the columns are orthogonal.
multinomial <- function(case, d) {
  m <- design(case, d)
  basis <- solve(qr.R(qr(m$x))) * sqrt(nrow(m$x))
  x <- m$x %*% basis; y <- factor(m$y); others <- nlevels(y) - 1
  fit <- nnet::multinom(y ~ 0 + x, Hess = TRUE, trace = FALSE, reltol = 1e-16, abstol = 0, maxit = 5000)
  if (max(errors(vcov(fit))) > 100 || min(fitted(fit)) < 1e-12) stop("multinom cannot tell an infinite estimate")
  basis <- diag(others) %x% basis
  coefficients(rep(m$kept, others), c(basis %*% c(t(coef(fit)))), errors(basis %*% vcov(fit) %*% t(basis)))
}

gee <- function(case, d) {
  m <- design(case, d[order(d$site, d$visit), ])
  if (any(logistic(case, d)$infinite)) stop("geese cannot take an infinite estimate")
  fit <- geepack::geese.fit(m$x, m$y, m$rows$site, m$offset, waves = m$rows$visit + 1, family = binomial(),
                            corstr = case$correlation, control = geepack::geese.control(1e-10, 100))
  lowest <- if (case$correlation == "ar1") -0.99 else -0.9 / (max(table(m$rows$site)) - 1)
  if (fit$error || !isTRUE(fit$alpha > lowest && fit$alpha < 0.99)) stop("geese finds no correlation within the limits")
  c(coefficients(m$kept, fit$beta, errors(fit$vbeta)), list(working = unname(fit$alpha)))
}

linear <- function(case, d) {
  m <- design(case, d)
  fit <- lm(m$y ~ 0 + m$x, weights = m$rows$w, offset = m$offset)
  v <- if (case$clustered) vcovCL(fit, m$rows$site) else if (case$weighted) vcovHC(fit, "HC1") else vcov(fit)
  c(coefficients(m$kept, coef(fit), errors(v)),
    list(prediction = unname(fitted(fit)), exact = all(abs(resid(fit)) < 1e-9)))
}

firth <- function(case, d) {
  m <- design(case, d)
  y <- m$y; x <- m$x; shift <- m$offset
  fit <- logistf::logistf(y ~ 0 + x + offset(shift), data.frame(y), pl = FALSE,
                          control = logistf::logistf.control(5000, lconv = TIGHT, gconv = 1e-9, xconv = 1e-9))
  c(coefficients(m$kept, coef(fit), errors(vcov(fit))), list(prediction = fit$predict, peak = fit$loglik[["full"]]))
}

# The Cox model's coefficients, from a function that fits it under a given control.
partial <- function(run) {
  control <- \(eps, steps = 100) coxph.control(eps, toler.chol = 1e-13, iter.max = steps)
  naive <- \(fit) errors(if (is.null(fit$naive.var)) fit$var else fit$naive.var)
  start <- run(coxph.control(iter.max = 0, toler.chol = 1e-11))
  kept <- setNames(naive(start) > 0, names(coef(start)))
  fit <- run(control(TIGHT))
  # Next to an infinite estimate, going further only adds rounding to the others' errors.
  if (any(grown(naive(run(control(LOOSE))), naive(fit))[kept])) fit <- run(control(1e-9))
  infinite <- grown(naive(run(control(LOOSE))), naive(fit)) | naive(fit) > 1e4 * naive(start)
  list(fit = fit, numbers = coefficients(kept, coef(fit)[kept], errors(fit$var)[kept], infinite[kept]))
}

cox_with <- function(case, d, ties) function(control) {
  cluster <- if (case$clustered) d$site else if (case$weighted) seq_len(nrow(d))
  do.call(coxph, list(case$formula, d, weights = if (case$weighted) d$w, cluster = cluster,
                      ties = ties, control = control, model = TRUE, x = TRUE))
}

cox <- function(case, d) {
  found <- partial(cox_with(case, d, case$ties))
  fit <- found$fit
  if (any(found$numbers$infinite) || all(found$numbers$aliased)) return(found$numbers)
  patients <- d[rownames(fit$model), ]
  # survfit refuses some interactions and overflows on others, so it gets the linear predictor.
  patients$eta <- fit$linear.predictors
  terms <- if (is.null(fit$strata)) "~ eta" else "~ eta + strata(centre)"
  scored <- coxph(as.formula(paste(deparse(case$formula[[2]]), terms)), patients, weights = w, ties = case$ties,
                  init = 1, iter.max = 0, robust = FALSE, model = TRUE)
  risks <- if_possible(sapply(1:3, \(i) {
    curve <- survfit(scored, patients[i, ], se.fit = FALSE)
    if (case$time > max(curve$time)) NA else 1 - c(1, curve$surv)[1 + sum(curve$time <= case$time)]
  }))
  pairs <- concordance(fit)
  # cox.zph knows nothing of robust errors, and fails on aliased columns.
  plain <- !case$weighted && !case$clustered && !any(found$numbers$aliased)
  c(found$numbers, list(prediction = risks, concordance = c(pairs$concordance, sqrt(pairs$var)),
                        proportional_hazards = if (plain) if_possible(unname(cox.zph(fit)$table[, 1]))))
}

conditional_logistic <- function(case, d) {
  case$formula[[2]] <- quote(Surv(rep(1, length(y)), y))  # as clogit does
  partial(cox_with(case, d, "exact"))$numbers
}

fine_gray <- function(case, d) {
  case$formula[[2]] <- quote(t)
  m <- design(case, d)
  x <- m$x[, -1, drop = FALSE]
  run <- \(tolerance) cmprsk::crr(m$y, m$rows$cause, x, gtol = tolerance, maxiter = 60)
  fit <- run(TIGHT)
  infinite <- grown(errors(run(1e-4)$invinf), errors(fit$invinf))
  if (any(infinite)) fit <- run(1e-9)
  curves <- rbind(0, predict(fit, x[1:3, , drop = FALSE]))
  c(coefficients(m$kept[-1], fit$coef, errors(fit$var), infinite),
    list(prediction = if (!any(infinite)) curves[sum(curves[, 1] <= case$time), -1]))
}

lasso <- function(case, d) {
  m <- design(case, d)
  x <- m$all[, -1, drop = FALSE]
  fit <- glmnet(x, m$y, case$family, weights = m$rows$w, offset = m$offset, alpha = case$alpha,
                lambda = case$penalty * c(8, 4, 2, 1), cox.ties = case$ties,
                control = list(thresh = 1e-18, maxit = 1e7, fdev = 0, devmax = 1))
  if (length(fit$lambda) < 4) stop("glmnet did not converge")
  beta <- as.matrix(coef(fit))[, 4]
  # Where columns are aliased many coefficients are as good, but all predict alike.
  list(term = names(beta), per_sd = if (all(m$kept)) unname(tail(beta, ncol(x)) * apply(x, 2, sd)),
       sd = unname(apply(x, 2, sd)), linear_predictor = c(predict(fit, x, newoffset = m$offset)[, 4]))
}

kaplan_meier <- function(case, d) {
  d <- d[complete.cases(d[all.vars(case$formula)]), ]
  d$unit <- if (case$clustered) d$site else seq_len(nrow(d))
  robust <- case$weighted || case$clustered
  each <- lapply(split(d, d[[all.vars(case$formula[[3]])[1]]]), \(group) {
    curve <- do.call(survfit, list(update(case$formula, . ~ 1), group, weights = group$w, robust = robust,
                                   cluster = if (robust) group$unit, id = if (robust) seq_len(nrow(group))))
    at <- summary(curve, times = case$time, extend = TRUE)
    limits <- if (at$surv > 0) c(at$lower, at$upper) else c(NA, NA)
    c(if (case$time > max(group$t)) rep(NA, 3) else c(at$surv, limits), summary(curve)$table[["median"]])
  })
  test <- if_possible(if (robust) {
    case$formula[[3]] <- do.call(substitute, list(case$formula[[3]], list(dose = quote(factor(dose)))))
    c(cox_with(case, d, "breslow")(coxph.control(iter.max = 0))$rscore)
  } else survdiff(case$formula, d)$chisq)
  list(curves = unname(unlist(lapply(each, head, 3))), medians = unname(sapply(each, tail, 1)), logrank = test)
}

mixed <- function(case, d) {
  bars <- lme4::findbars(case$formula)
  case$formula <- lme4::nobars(case$formula)
  m <- design(case, d)
  rows <- m$rows
  # glmer's errors come from differences of a fixed step, which need orthogonal columns.
  basis <- if (case$event == "level") diag(ncol(m$x)) else solve(qr.R(qr(m$x))) * sqrt(nrow(m$x))
  rows$.y <- m$y; rows$.x <- m$x %*% basis; rows$.offset <- m$offset
  formula <- reformulate(c("0", ".x", "offset(.offset)", paste0("(", sapply(bars, deparse), ")")), ".y")
  tight <- list(optimizer = "bobyqa", optCtrl = list(rhoend = 1e-10, maxfun = 2e3))
  if (case$event == "level") {
    fit <- suppressMessages(lme4::lmer(formula, rows, control = do.call(lme4::lmerControl, tight)))
    constant <- 0
  } else {
    family <- if (case$event == "y") binomial else stats::poisson
    if (any(generalised(family)(case, d)$infinite)) stop("glmer has no infinite estimates")
    control <- do.call(lme4::glmerControl, c(tight, tolPwrss = 1e-12))
    fit <- suppressMessages(lme4::glmer(formula, rows, family, nAGQ = 25, control = control))
    constant <- if (case$event == "count") sum(dpois(m$y, m$y, log = TRUE)) else 0  # which quadrature omits
  }
  found <- as.data.frame(lme4::VarCorr(fit))
  c(coefficients(m$kept, c(basis %*% lme4::fixef(fit)), errors(basis %*% vcov(fit) %*% t(basis))),
    list(variances = sort(found$vcov[is.na(found$var2)]), loglik = logLik(fit)[1] + constant))
}

logistic <- generalised(binomial)
poisson <- generalised(stats::poisson)

answer <- function(case) {
  d <- as.data.frame(case$data)
  if (case$repeated) d <- d[rep(seq_len(nrow(d)), d$k), ]
  d$w <- if (case$weighted) d$w / mean(d$w) else 1
  case$formula <- as.formula(case$formula)
  used <- d[complete.cases(d[all.vars(case$formula)]), ]
  events <- used[[case$event]]
  facts <- list(n = nrow(used), events = sum(if (case$event == "cause") events == 1 else events),
                categories = length(unique(used$cause)),
                useful_sets = sum(tapply(used$y, used$set, \(y) length(unique(y)) > 1)),
                parted_ties = any(tapply(ntile(d$b, 3), d$b, \(group) length(unique(group)) > 1)))
  c(facts, tryCatch(get(case$model)(case, d), error = \(e) list(error = conditionMessage(e))))
}

files <- commandArgs(TRUE)
answers <- sapply(readLines(files[1]), USE.NAMES = FALSE,
                  \(line) toJSON(answer(fromJSON(line)), digits = I(17), na = "null", null = "null"))
writeLines(answers, files[2])
