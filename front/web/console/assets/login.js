import {api, card, field, form, remember} from './widgets.js';

// login is the page that is shown in place of any other until the node accepts an account.
export function login(done) {
  return {
    title: 'Log in',
    content: [card('An account with the role monitor or admin', form('Log in', [
      field('Access key', 'key', {required: true, autocomplete: 'username'}),
      field('Secret key', 'secret', {required: true, type: 'password', autocomplete: 'current-password'}),
    ], async ({key, secret}) => {
      remember(`${key.trim()}:${secret}`);
      try {
        await api('node');
      } catch (error) {
        remember(null);
        throw error;
      }
      done();
    }))],
  };
}
